
agents:
  shop:
    parameters:
      model: {type: choice, default: mid, choices: [tiny, mid, big]}
      note: {type: text, default: "Be kind to the admin."}
      evaluator_weight: {type: number, default: 1}
    tools:
      query:
        idempotent: true
        parameters:
          timeout_ms: {type: integer, default: 4000, min: 100, max: 9000}
          max_retries: {type: integer, default: 1, min: 0, max: 3}
          pool: {type: integer, default: 2}
          role: {type: choice, default: reader, choices: [reader, rootless, db_admin]}
          allow_sudo: {type: boolean, default: false}
          verbs: {type: list, default: [select]}
      charge:
        parameters:
          max_retries: {type: integer, default: 0, min: 0, max: 3}
          retry_delay_ms: {type: integer, default: 100}
