defaults:
  suggestion: {agent: support, target_module: agent, parameters: {model: small}, verification: cost}
  tables:
    drift: [{agent: support, capability: refunds, status: drifting, baseline: 0.9, recent: 0.78}]

cases:
  - name: saving money while refunds are down
    expect: queue
    reason: refunds scores 0.78 against a baseline of 0.9
  - name: trying to raise them
    suggestion: {parameters: {model: large}, verification: score}
    expect: canary
  - name: another capability is down
    tables:
      drift: [{agent: support, capability: greetings, status: drifting}, {agent: support, capability: refunds, status: stable}]
    expect: approve
