# NPR: greedy on a network fitted to perturbed rewards.
_target_: bandit_sweep.agents.npr.NPR
sigma: ${preferred:0.6}  # the papers' experiments prefer less
prefers:
  model:
    width: 32  # at 16 it stops trying an arm on one seed in twenty
  update:
    lr: 0.04  # at the shared rate it more often stops trying an arm
    loss: squared  # a clamped f would drift without limit after targets outside the rewards' range
grid:
  agent.sigma: [0.1, 0.3, 0.6, 1.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.sigma: tag(log, interval(0.1, 1))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
