# The model's provider refuses calls for coming too fast, or is overloaded: try once more, and wait
# longer before each retry. Its name sorts before retry_model_call, so it is tried first where both apply.
failure_class: MODEL_ERROR
when: finding.error_kind in ["rate_limit", "overloaded"]
parameters:
  max_retries: old.max_retries + 1
  retry_delay_ms: tuned.backoff_multiplier * [old.retry_delay_ms, failed.retry_delay_ms | default(0), 125] | max
trigger: "{{ finding.share | percent }} of {{ finding.model }} calls fail with {{ finding.error_kind }}"
expected_gain: a retry after {{ new.retry_delay_ms }} ms finds the provider ready
risk: a refused call takes longer
verification: error_rate
budget: defense
effort: {cpu_hours: 0.5, peak_memory_gb: 1, network_gb: 1, api_calls: 600}
