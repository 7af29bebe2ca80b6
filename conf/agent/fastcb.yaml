# FastCB: inverse-gap weighting relative to the least predicted loss, on a network fitted by the log loss.
_target_: bandit_sweep.agents.fastcb.FastCB
gamma: 10.0  # times the square root of the round
prefers:
  update:
    loss: log
grid:
  agent.gamma: [3.0, 10.0, 30.0, 100.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
