# Neural-LinUCB: LinUCB on the last hidden layer.
_target_: bandit_sweep.agents.neural_linucb.NeuralLinUCB
alpha: 0.3
lam: 1.0
rebuild: false  # true recomputes the regression after each fit
prefers:
  update:
    loss: squared  # the regression needs rewards that are linear in the last hidden layer
grid:
  agent.alpha: [0.1, 0.3, 0.6, 1.5]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.alpha: tag(log, interval(0.1, 1.5))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
