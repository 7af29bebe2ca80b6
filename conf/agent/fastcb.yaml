# FastCB: inverse-gap weighting relative to the least predicted loss, on a network fitted by the log loss.
_target_: bandit_sweep.agents.fastcb.FastCB
gamma: 30.0  # times the square root of the round
prefers:
  update:
    loss: log
grid:
  agent.gamma: [3.0, 10.0, 30.0, 100.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.gamma: tag(log, interval(3, 100))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
