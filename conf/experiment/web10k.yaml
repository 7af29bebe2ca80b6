# @package _global_
# The Empirical Study's Figure 3: 35 runs, under 3 CPU minutes, a download by hand.
rounds: 15000  # as in the study's results; its set-up says 150,000
grids:
  - &study
    agent: [neural_linear, neural_linear_lm, neural_linucb]
    env: web10k
    seed: range(5)
    model.width: 64
    update.loss: squared
    # These values define the experiment of docs/papers.md. As preferences, they leave tune=true free to vary them.
    +agent.prefers.update.initial_pulls: 1
  - {<<: *study, agent: [neural_ucb, neural_ts], agent.retry: false}
  - {<<: *study, agent: npr, +agent.prefers.agent.sigma: 0.1, +agent.prefers.update.initial_pulls: 3}
  - {<<: *study, agent: linucb, +agent.prefers.agent.alpha: 0.1}
