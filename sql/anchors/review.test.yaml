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

cases:
  - name: a number
    expect: approve
  - name: free text
    suggestion: {target_module: agent, parameters: {note: Be brief.}}
    expect: hold
    reason: note is free text, which a person must read
  - name: free text that a person has read
    suggestion: {target_module: agent, parameters: {note: Be brief.}}
    approved_by: operator
    expect: approve
  - name: manual approval
    regularization: {review: {approval: manual}}
    expect: hold
