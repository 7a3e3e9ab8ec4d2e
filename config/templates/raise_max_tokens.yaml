# Answers are cut at their token limit: double it. Where a higher limit has been tried and did not help, go on from that.
failure_class: TRUNCATED
parameters:
  max_tokens: 2 * [old.max_tokens, failed.max_tokens | default(0)] | max
trigger: "{{ finding.share | percent }} of {{ finding.model }} answers are cut at the token limit"
expected_gain: "answers of up to {{ new.max_tokens }} tokens are whole"
risk: a long answer costs more and takes longer
verification: error_rate
effort: {cpu_hours: 0.5, peak_memory_gb: 1, network_gb: 1, api_calls: 600}
