# NeuralTS: scores sampled around the network's prediction.
_target_: bandit_sweep.agents.neural_ts.NeuralTS
nu: 0.5
lam: 0.01
covariance: diagonal  # or full
retry: true  # play a neglected arm again while it might pay more than the agent earns; not in the paper
grid:
  agent.nu: [0.2, 0.5, 1.0, 2.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.nu: tag(log, interval(0.2, 2))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
