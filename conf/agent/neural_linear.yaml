# NeuralLinear: Thompson sampling on the last hidden layer.
_target_: bandit_sweep.agents.neural_linear.NeuralLinear
lam: 0.25
a0: 6.0
b0: 0.2
prefers:
  update:
    loss: squared  # the regression needs rewards that are linear in the last hidden layer
grid:
  agent.b0: [0.03, 0.2, 1.0, 6.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.b0: tag(log, interval(0.03, 6))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
