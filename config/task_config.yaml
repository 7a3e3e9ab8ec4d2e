# What exists, and what may be changed. rrsi only ever suggests new values for parameters
# that are declared here.
#
# agents:
#   support:
#     capabilities:
#       reasoning: {baseline: 0.85}     # without a baseline, one is learned
#     parameters:                       # of the agent itself
#       model: {type: choice, default: medium, choices: [small, medium, large]}   # weakest first
#       system_note: {type: text, default: ""}
#     tools:
#       sql_query:
#         idempotent: true              # safe to call twice, so it may be retried
#         empty_ok: false               # true if blank output is normal
#         error_patterns: ['^DENIED']   # regular expressions: this output is an error
#         ok_patterns: []               # ... and this is not, whatever it looks like
#         parameters:                   # integer, number, boolean, choice, text or list
#           timeout_ms: {type: integer, default: 5000, min: 100, max: 10000}
#           max_retries: {type: integer, default: 0, min: 0, max: 3}
