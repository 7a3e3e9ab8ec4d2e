# An error that looks transient, from a tool that is safe to repeat: try once more.
failure_class: TOOL_ERROR
when: finding.transient and tool.idempotent
parameters:
  max_retries: old.max_retries + 1
trigger: "{{ finding.sessions }} sessions met: {{ finding.example }}"
expected_gain: most of these calls succeed when they are tried again
risk: more load on a service that is already failing
verification: error_rate
effort: {cpu_hours: 0.5, peak_memory_gb: 1, network_gb: 1, api_calls: 600}
