# @package _global_
# The Empirical Study's Figure 4: 35 runs, up to about 40 CPU minutes, a download of 413 MB.
grids:
  - &study
    agent: [neural_linear, neural_linear_lm, neural_linucb]
    env: open_bandit
    seed: range(5)
    model.width: 32
    update.loss: squared
    # These values define the experiment of docs/papers.md. As preferences, they leave tune=true free to vary them.
    +agent.prefers.update.initial_pulls: 1
  - {<<: *study, agent: [neural_ucb, neural_ts], agent.retry: false}
  - {<<: *study, agent: npr, +agent.prefers.agent.sigma: 0.1, +agent.prefers.update.initial_pulls: 3}
  - {<<: *study, agent: linucb, +agent.prefers.agent.alpha: 0.1}
