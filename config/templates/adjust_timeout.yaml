# Calls run into their time limit: raise it to the median timed-out call times reflector.timeout_multiplier.
#
# `when` and `parameters` are Jinja expressions, and the texts are Jinja templates.
# A number is kept within its declared range. docs/suggestions.md lists what they can use.
failure_class: TIMEOUT
# Calls that time out well short of the limit hit some other limit.
when: day.timed_out_median_ms and (tuned.timeout_multiplier * day.timed_out_median_ms) | significant(2) > old.timeout_ms
parameters:
  # Where a longer limit has been tried and did not help, go on from that.
  timeout_ms: (tuned.timeout_multiplier * [day.timed_out_median_ms, failed.timeout_ms | default(0)] | max) | significant(2)
trigger: "{{ (day.timeouts / day.calls) | percent }} of {{ finding.tool or finding.model }} calls time out"
expected_gain: "calls that need up to {{ new.timeout_ms }} ms succeed"
risk: "a call that hangs waits {{ new.timeout_ms - old.timeout_ms }} ms longer"
verification: timeout_rate
effort: {cpu_hours: 0.5, peak_memory_gb: 1, network_gb: 0.5, api_calls: 400}
