defaults:
  tasks:
    agents:
      shop:
        parameters:
          model: {type: choice, default: medium, choices: [small, medium]}
          note: {type: text, default: Be kind to the admin.}
        tools:
          query:
            idempotent: true
            parameters:
              timeout_ms: {type: integer, default: 4000, min: 100, max: 9000}
              max_retries: {type: integer, default: 1, min: 0, max: 3}
  now: 2026-01-15T12:00:00Z
  suggestion: {agent: shop, target_module: query, parameters: {timeout_ms: 2000}}

cases:
  - name: a limit that cuts 5% of the successful calls
    tables:
      panes:
        - {start: 2026-01-15T11:00:00Z, agent: shop, tool: query, failure_class: OK, duration_ms: 500, max_duration_ms: 500, steps: 95}
        - {start: 2026-01-15T11:00:00Z, agent: shop, tool: query, failure_class: OK, duration_ms: 3000, max_duration_ms: 3000, steps: 5}
        - {start: 2026-01-15T11:00:00Z, agent: shop, tool: query, failure_class: TIMEOUT, duration_ms: 4000, max_duration_ms: 4000, steps: 50}
        - {start: 2026-01-07T11:00:00Z, agent: shop, tool: query, failure_class: OK, duration_ms: 3000, max_duration_ms: 3000, steps: 50}
    expect: approve
  - name: one that cuts more
    tables:
      panes:
        - {start: 2026-01-15T11:00:00Z, agent: shop, tool: query, failure_class: OK, duration_ms: 500, max_duration_ms: 500, steps: 94}
        - {start: 2026-01-15T11:00:00Z, agent: shop, tool: query, failure_class: OK, duration_ms: 3000, max_duration_ms: 3000, steps: 6}
    expect: canary
    reason: 6% of 100 successful calls would time out at 2000 ms
    rows: [{successes: 100, cut: 6}]
  - name: a shorter limit with no history
    expect: canary
  - name: a longer one
    suggestion: {parameters: {timeout_ms: 8000}}
    expect: approve
  - name: fewer retries
    suggestion: {parameters: {max_retries: 0}}
    expect: canary
  - name: another model
    suggestion: {target_module: agent, parameters: {model: small}}
    expect: canary
    reason: history cannot predict the effect of model
