models:
  small: [{from: 2026-01-01, input: 0.8, output: 4}]
  medium: [{from: 2026-01-01, input: 3, cache_read: 0.3, cache_write: 3.75, output: 15}]
tools:
  track_parcel: [{from: 2026-01-01, per_call: 0.002}]
providers:
  models: {models: [small, medium], requests_per_minute: 60, tokens_per_minute: 200000}
  parcels: {tools: [track_parcel], concurrency: 5}
scenarios:
  all_small: {switch: {medium: small}}
