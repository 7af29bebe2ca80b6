# @package _global_
# Five agents on handwritten digits: 50 runs, under a minute of CPU, no download.
grids:
  - agent: [uniform, linucb, neural_ucb, neural_ts, auto]
    env: digits
    seed: range(10)
    model.width: 64
    model.hidden_layers: 1
