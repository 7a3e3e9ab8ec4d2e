# With no steps the fleet is quiet, so each budget is 0.8 of $50.
defaults:
  now: 2026-01-15T12:00:00Z
  suggestion: {estimated_cost_usd: 10}
  tables:
    refinement_ledger:
      - {booked_at: 2026-01-15T08:00:00Z, budget: optimization, cost_nanos: 30000000000}
      - {booked_at: 2026-01-14T23:59:59Z, budget: optimization, cost_nanos: 40000000000}
  expect: approve

cases:
  - name: it just fits today
  - name: a cent more waits for tomorrow
    suggestion: {estimated_cost_usd: 10.01}
    expect: queue
    rows: [{retry_at: 2026-01-16T00:00:00Z, today_usd: 30, limit_usd: 40}]
  - name: defence has a budget of its own
    suggestion: {estimated_cost_usd: 35, budget: defense}
  - name: a busy fleet has more
    suggestion: {estimated_cost_usd: 45}
    tables: {panes: [{start: 2026-01-15T11:59:00Z, steps: 12000}]}
  - name: it could never fit
    suggestion: {estimated_cost_usd: 76}
    expect: reject
    reason: $76 could never fit the optimization budget of at most $75 a day
  - name: at its start, the cost is already booked
    suggestion: {estimated_cost_usd: 35}
    stage: start
