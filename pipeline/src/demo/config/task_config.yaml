# The simulated agent of `rrsi demo`.
agents:
  support:
    parameters:
      model: {type: choice, default: medium, choices: [small, medium]}
      system_note: {type: text, default: ""}
    tools:
      search_docs: {}
      sql_query:
        parameters:
          timeout_ms: {type: integer, default: 5000, min: 100, max: 10000}
          role: {type: choice, default: reader, choices: [reader, admin]}
