# A tool that usually answers sometimes returns nothing: try once more.
# One that is blank half of the time is not flaky; it is broken, or should be `empty_ok`.
failure_class: EMPTY_OUTPUT
when: tool.idempotent and day.empty_outputs < 0.5 * day.calls
parameters:
  max_retries: old.max_retries + 1
trigger: "{{ (day.empty_outputs / day.calls) | percent }} of {{ finding.tool }} calls return nothing"
expected_gain: a second call gets the answer that the first one missed
risk: a call whose right answer is blank is made twice
verification: empty_rate
effort: {cpu_hours: 0.5, peak_memory_gb: 1, network_gb: 1, api_calls: 600}
