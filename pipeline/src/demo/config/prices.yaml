# Made up for `rrsi demo`.
models:
  small: [{from: 2020-01-01, input: 0.8, output: 4}]
  medium: [{from: 2020-01-01, input: 3, output: 15}]
  large: [{from: 2020-01-01, input: 15, output: 75}]
tools:
  web_search: [{from: 2020-01-01, per_call: 0.01}]
providers:
  batch-models: {models: [large, preview], requests_per_minute: 200, tokens_per_minute: 4000000}
  chat-models: {models: [small, medium], requests_per_minute: 30000}
  search-api: {tools: [web_search], requests_per_minute: 300, concurrency: 10}
