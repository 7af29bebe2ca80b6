# @package _global_
# The benchmark: thirty tables, by the agents with their defaults, by ten seeds. env.name=test keeps one half.
grids:
  - agent: [uniform, linucb, lints, greedy, squarecb, neural_ucb, neural_ts]
    env: pmlb
    seed: range(10)
