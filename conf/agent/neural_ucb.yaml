# NeuralUCB: optimism from the network's gradient.
_target_: bandit_sweep.agents.neural_ucb.NeuralUCB
gamma: 0.2
lam: 0.01
covariance: diagonal  # or full
retry: true  # play a neglected arm again while it might pay more than the agent earns; not in the paper
grid:
  agent.gamma: [0.03, 0.1, 0.2, 0.4]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.gamma: tag(log, interval(0.03, 0.4))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
