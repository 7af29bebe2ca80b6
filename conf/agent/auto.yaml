# For those who will not tune: the arms' means first, then a blend of models as far as it earns trust.
_target_: bandit_sweep.agents.auto.Auto
exploration: 1.0  # times every bonus
prefers:
  model:
    width: 64
    hidden_layers: 1
  update:
    initial_pulls: 1
    loss: log
    lr: 0.03
grid:
  agent.exploration: [0.3, 0.6, 1.0, 2.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.exploration: tag(log, interval(0.3, 2))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
