# @package _global_
# The Empirical Study's Figure 2 and appendix, width by interval: 2,700 runs, up to about 1 CPU hour.
grids:
  - &study
    agent: [neural_linear, neural_linear_lm, neural_linucb]
    env: [mushroom, covertype, magic, adult, shuttle]
    seed: range(10)
    model.width: [16, 32, 64]
    model.arms: disjoint
    update.loss: squared
    update.every: [20, 100, 200]
    update.dense_rounds: 0
    update.steps: 100  # the study states none; the four of a fit every round would barely train
    # These values define the experiment of docs/papers.md. As preferences, they leave tune=true free to vary them.
    +agent.prefers.update.initial_pulls: 1
  - {<<: *study, agent: [neural_ucb, neural_ts], agent.retry: false}
  - {<<: *study, agent: npr, +agent.prefers.agent.sigma: 0.1, +agent.prefers.update.initial_pulls: 3}
