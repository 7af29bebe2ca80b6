# @package _global_
# The Empirical Study's agents and data with the shipped defaults: 700 runs, about 13 CPU minutes.
grids:
  - agent: [linucb, neural_linear, neural_linear_lm, neural_linucb, neural_ucb, neural_ts, npr]
    env: [shuttle, mushroom, magic, adult, covertype]
    seed: range(100, 120)
