# The two simulated agents of ../steps.jsonl.
agents:
  support:
    tools:
      sql_query:
        idempotent: true
        parameters:
          timeout_ms: {type: integer, default: 5000, min: 100, max: 10000}
      track_parcel:
        idempotent: true
        parameters:
          max_retries: {type: integer, default: 0, min: 0, max: 3}
      send_email:
        parameters:
          max_retries: {type: integer, default: 0, min: 0, max: 3}
  analyst:
    capabilities:
      reports: {baseline: 0.85}
    parameters:
      model: {type: choice, default: small, choices: [small, medium, large]}
    tools:
      run_python: {}
      render_chart:
        parameters:
          timeout_ms: {type: integer, default: 8000, min: 1000, max: 30000}
