# @package _global_
# What forgetting gains under drift, and costs without it: 480 runs, 2 CPU minutes.
grids:
  - agent: [linucb, lints]
    agent.discount: [1.0, 0.999, 0.995]
    env: [shuttle, linear]
    rounds: 10000
    seed: range(10)
    drift.every: [null, 2000]
  - agent: [neural_ucb, npr]
    update.window: [null, 1000, 200]
    env: [shuttle, linear]
    rounds: 10000
    seed: range(10)
    drift.every: [null, 2000]
