defaults:
  suggestion: {agent: support, target_module: agent, parameters: {model: large}}
  now: 2026-03-10T12:00:00Z
  tables:
    cost_ledger: [{day: 2026-03-09, agent: support, input_tokens: 280000000, output_tokens: 0, cost_usd: 840}]

cases:
  - name: five times the price
    expect: reject
    reason: large would cost $600 a day
    rows: [{daily_usd: 120}]
  - name: under a higher cap
    regularization: {thresholds: {daily_cost_cap_usd: 600}}
    expect: approve
  - name: a model with no price waits for one
    suggestion: {parameters: {model: small}}
    expect: hold
