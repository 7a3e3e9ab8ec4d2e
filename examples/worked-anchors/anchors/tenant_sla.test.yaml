defaults:
  suggestion: {agent: support, target_module: sql_query, parameters: {timeout_ms: 9000}}
  now: 2026-03-10T12:00:00Z
  tables:
    cost_ledger:
      - {day: 2026-03-09, agent: support, tool: sql_query, tenant: northwind}
      - {day: 2026-03-09, agent: support, tool: sql_query, tenant: contoso}

cases:
  - name: longer than one tenant was promised
    expect: reject
    reason: northwind was promised waits of at most 8000 ms
  - name: just what was promised
    suggestion: {parameters: {timeout_ms: 8000}}
    expect: approve
  - name: that tenant has not called lately
    now: 2026-03-20T12:00:00Z
    expect: approve
  - name: a step back towards the promise
    old: {timeout_ms: 12000}
    expect: approve
