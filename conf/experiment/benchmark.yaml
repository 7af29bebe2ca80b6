# @package _global_
# The benchmark: thirty tables, by the agents with their defaults, by ten seeds. env.name=test keeps one half.
grids:
  - agent: [uniform, auto, linucb, lints, greedy, squarecb, fastcb, neural_ucb, neural_ts, ee_net, kernel_ucb, tree_ts]
    env: pmlb
    seed: range(10)
