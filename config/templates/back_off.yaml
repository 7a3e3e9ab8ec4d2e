# A service refuses calls for coming too fast, as in a flood of traffic: try once more, and wait
# longer before each retry. Its name sorts before retry_transient_error, so it is tried first where both apply.
failure_class: TOOL_ERROR
when: >-
  tool.idempotent and finding.transient
  and ["429", "rate limit", "too many", "throttl", "overloaded"] | select("in", finding.example | lower) | list
parameters:
  max_retries: old.max_retries + 1
  retry_delay_ms: tuned.backoff_multiplier * [old.retry_delay_ms, failed.retry_delay_ms | default(0), 25] | max
trigger: "{{ (day.tool_errors / day.calls) | percent }} of {{ finding.tool }} calls fail, many for coming too fast"
expected_gain: a retry after {{ new.retry_delay_ms }} ms finds the service ready
risk: a refused call takes longer
verification: error_rate
budget: defense
effort: {cpu_hours: 0.5, peak_memory_gb: 1, network_gb: 1, api_calls: 600}
