models:
  medium: [{from: 2026-01-01, input: 3, output: 15}]
  large: [{from: 2026-01-01, input: 15, output: 75}]
