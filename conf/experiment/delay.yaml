# @package _global_
# What late rewards cost seven agents, on two tables: 490 runs, 2 CPU minutes.
grids:
  - agent: [linucb, lints, greedy, neural_ucb, neural_ts, npr, auto]
    env: [shuttle, covertype]
    rounds: 5000
    seed: range(10)
    feedback.delay: [0, 100, 1000]
  - agent: [linucb, lints, greedy, neural_ucb, neural_ts, npr, auto]
    env: shuttle
    rounds: 5000
    seed: range(10)
    feedback.batch: 200  # a reward waits about 100 rounds on average
