agents:
  support:
    parameters:
      model: {type: choice, default: medium, choices: [small, medium, large]}
      max_tokens: {type: integer, default: 512, min: 64, max: 4096}
      max_retries: {type: integer, default: 0, min: 0, max: 3}
      retry_delay_ms: {type: integer, default: 100, min: 0, max: 5000}
    tools:
      search:
        idempotent: true
        parameters: &usual
          timeout_ms: {type: integer, default: 5000, min: 100, max: 20000}
          max_retries: {type: integer, default: 0, min: 0, max: 3}
          retry_delay_ms: {type: integer, default: 100, min: 0, max: 5000}
      sql_query: {idempotent: true, parameters: *usual}
      send_email: {parameters: *usual}
