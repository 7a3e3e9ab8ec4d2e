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
  suggestion: {agent: shop, target_module: query, parameters: {timeout_ms: 6000}}
  expect: reject

cases:
  - name: a declared parameter within its range
    expect: approve
  - name: an unknown agent
    suggestion: {agent: bank}
    reason: agent `bank` is not declared in task_config.yaml
  - name: an unknown tool
    suggestion: {target_module: mail}
    reason: tool `mail` is not declared for shop
  - name: an unknown parameter
    suggestion: {parameters: {pool: 2}}
    reason: parameter `pool` is not declared for query
  - name: a wrong type
    suggestion: {parameters: {timeout_ms: long}}
    reason: timeout_ms must be of type integer, not long
  - name: over the maximum
    suggestion: {parameters: {timeout_ms: 9001}}
    reason: timeout_ms = 9001 is over its maximum of 9000
  - name: not among the choices
    suggestion: {target_module: agent, parameters: {model: huge}}
    reason: huge is not among the choices of model
  - name: the value that is in force
    old: {timeout_ms: 6000}
    reason: it changes nothing
  - name: no risk, and no known verification
    suggestion: {risk: " ", verification: luck}
    rows:
      - reason: it states no risk
      - reason: verification must be timeout_rate, error_rate, empty_rate, score, cost, latency, no_worse, or one of `metrics` in regularization.yaml
