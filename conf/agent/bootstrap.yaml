# Greedy on one of several networks, each with its own share of the rows.
_target_: bandit_sweep.agents.bootstrap.Bootstrap
members: 3
keep: 0.95
grid:
  agent.keep: [0.3, 0.5, 0.8, 0.95]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.keep: interval(0.3, 0.95)
  update.weight_decay: tag(log, interval(0.0001, 0.01))
