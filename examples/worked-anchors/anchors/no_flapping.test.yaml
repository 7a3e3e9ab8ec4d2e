defaults:
  suggestion: {agent: support, target_module: sql_query, parameters: {timeout_ms: 9000}}
  now: 2026-03-10T12:00:00Z
  tables:
    suggestions: [{id: s1, agent: support, target_module: sql_query, parameters: '{"timeout_ms":7500}'}]
    promotions: [{suggestion_id: s1, promoted_at: 2026-03-10T09:00:00Z}]

cases:
  - name: three hours after a promotion
    expect: queue
    rows: [{reason: timeout_ms was just changed by s1, retry_at: 2026-03-11T09:00:00Z}]
  - name: a day after
    now: 2026-03-11T09:00:00Z
    expect: approve
  - name: another parameter
    suggestion: {target_module: agent, parameters: {model: large}}
    expect: approve
