defaults:
  suggestion: {parameters: {a: 1, b: 2, c: 3}}
  expect: reject

cases:
  - name: three parameters
    expect: approve
  - name: four
    suggestion: {parameters: {a: 1, b: 1, c: 1, d: 1}}
    reason: it sets 4 parameters; the limit is 3
  - name: four, where that is allowed
    suggestion: {parameters: {a: 1, b: 1, c: 1, d: 1}}
    regularization: {simplicity: {max_parameters: 4}}
    expect: approve
  - name: a dependency
    suggestion: {dependencies: [redis]}
    reason: "it adds a dependency: redis"
  - name: a long list
    suggestion: {parameters: {a: [1, 2, 3, 4, 5, 6, 7, 8, 9]}}
    reason: its entropy is 3.32 bits; the limit is 3.2
