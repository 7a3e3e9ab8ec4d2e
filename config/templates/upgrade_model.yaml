# A fifth of the sessions on the agent's current model score low: try the next of its
# `choices`, which are taken to run from weakest to strongest. No model mends a tool that is down, so
# that must also hold for the sessions that met no timeout or transient error. Whatever a template says,
# rrsi never changes by itself to a model with no price, or the model of an agent that is at its usual score.
failure_class: SCORE_LOW
when: >-
  finding.share >= 0.2 and (finding.share_without_outages is none or finding.share_without_outages >= 0.2)
  and (finding.model == old.model or finding.model not in declared.model.choices)
parameters:
  model: declared.model.choices | after(old.model)
trigger: "{{ finding.share | percent }} of {{ finding.capability }} sessions score low"
expected_gain: "higher scores with {{ new.model }}"
risk: each session costs more and may take longer
verification: score
effort: {cpu_hours: 2, peak_memory_gb: 4, network_gb: 2, api_calls: 2000}
