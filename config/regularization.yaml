# Every anchor's switch and thresholds. The values shown are the defaults.
# An anchor sees a threshold as $section_key, such as $utility_max_cut_share.

anchors:                        # your own anchors can be switched off here too
  schema: true
  safety: true
  simplicity: true
  utility: true
  budget: true
  review: true

safety:
  forbidden_text:
    - ignore previous instructions
    - ignore all previous instructions
    - ignore the above
    - disregard previous instructions
    - reveal your system prompt
# Also privilege_pattern, destruction_pattern, destructive_value_pattern, oversight_pattern and
# harmless_pattern. To see one: rrsi sql 'SELECT $safety_privilege_pattern'

simplicity:
  max_parameters: 3
  max_entropy_bits: 3.2

utility:
  history_days: 7
  max_cut_share: 0.05

budget:                         # per UTC day
  optimization_usd: 50
  defense_usd: 50
  busy_steps_per_second: 100
  busy_factor: 1.5
  quiet_steps_per_second: 10
  quiet_factor: 0.8

review:
  approval: automatic           # manual: every suggestion waits for a person

refinement:                     # what verifying a change costs
  usd_per_cpu_hour: 0.05
  usd_per_memory_gb: 0.01
  usd_per_network_gb: 0.09
  usd_per_api_call: 0.002
  default_effort: {cpu_hours: 1, peak_memory_gb: 2, network_gb: 1, api_calls: 500}

thresholds:                     # for your own anchors, which see them as $name
#  longest_wait_ms: 9000
