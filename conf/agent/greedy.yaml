# The network's best prediction, with no exploration.
_target_: bandit_sweep.agents.greedy.Greedy
prefers:
  update:
    initial_pulls: 1
grid:
  update.initial_pulls: [1, 3, 6, 12]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  update.initial_pulls: int(interval(1, 12))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
