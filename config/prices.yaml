# Dollars per million tokens, or per call, for steps that report no cost_usd.
# A price holds from the start of its UTC day. Correct one, and the past is corrected too.
#
# models:
#   medium: [{from: 2026-01-01, input: 3, cache_read: 0.3, cache_write: 3.75, output: 15}]
#   large:
#     - {from: 2026-01-01, input: 5, output: 25, long_prompts: [{above: 200000, input: 10, output: 37.5}]}
# aliases:
#   medium-2026-03-01: medium
# tools:
#   web_search: [{from: 2026-01-01, per_call: 0.005}]
#
# providers:                      # for headroom; a name may end in *
#   acme:
#     models: [medium, large]
#     tools: [web_search]
#     requests_per_minute: 4000   # also input_tokens_per_minute and output_tokens_per_minute
#     tokens_per_minute: 2000000
#     concurrency: 50
#
# scenarios:                      # the rows of cost_what_if
#   downgrade: {switch: {large: medium}}
#   discount: {prices: {large: {factor: 0.8}, medium: {output: 12}}}
