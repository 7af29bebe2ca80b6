# SquareCB: inverse-gap weighting of the network's predictions.
_target_: bandit_sweep.agents.squarecb.SquareCB
gamma: 10.0  # times the square root of the round
grid:
  agent.gamma: [10.0, 30.0, 100.0, 300.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.gamma: tag(log, interval(10, 300))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
