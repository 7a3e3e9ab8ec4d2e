defaults:
  suggestion: {agent: support, target_module: sql_query, parameters: {timeout_ms: 9000}}
  now: 2026-11-27T10:00:00Z
  tables:
    freezes:
      - {name: sale, starts: 2026-11-26, ends: 2026-12-01}
      - {name: audit, starts: 2026-12-01, ends: 2026-12-05, agent: billing}

cases:
  - name: during a freeze
    expect: queue
    rows: [{retry_at: 2026-12-01}]
  - name: as it ends, and during another agent's
    now: 2026-12-01T00:00:00Z
    expect: approve
  - name: defence goes on
    suggestion: {budget: defense}
    expect: approve
