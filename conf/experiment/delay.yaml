# @package _global_
# What late rewards cost six agents, on two tables: 600 runs, about 3 CPU minutes.
grids:
  - agent: [linucb, lints, greedy, neural_ucb, neural_ts, npr]
    env: [shuttle, covertype]
    rounds: 5000
    seed: range(10)
    feedback.delay: [0, 10, 100, 1000]
  - agent: [linucb, lints, greedy, neural_ucb, neural_ts, npr]
    env: [shuttle, covertype]
    rounds: 5000
    seed: range(10)
    feedback.batch: 200  # a reward waits about 100 rounds on average
