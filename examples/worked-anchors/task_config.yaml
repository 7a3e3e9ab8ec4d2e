# The agent that the cases in anchors/ are about.
agents:
  support:
    parameters:
      model: {type: choice, default: medium, choices: [small, medium, large]}
    tools:
      sql_query:
        parameters:
          timeout_ms: {type: integer, default: 5000, min: 100, max: 20000}
