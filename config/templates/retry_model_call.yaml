# A model call fails in a way that passes, such as a rate limit or an error of the server: try once more.
failure_class: MODEL_ERROR
when: finding.transient
parameters:
  max_retries: old.max_retries + 1
trigger: "{{ finding.share | percent }} of {{ finding.model }} calls fail with {{ finding.error_kind }}"
expected_gain: most of these calls succeed when they are tried again
risk: more load on a provider that is already failing
verification: error_rate
effort: {cpu_hours: 0.5, peak_memory_gb: 1, network_gb: 1, api_calls: 600}
