# TEUCB: optimism on boosted trees.
_target_: bandit_sweep.agents.tree_ucb.TreeUCB
nu: 1.0
trees: 50
leaves: 32  # the most in one tree
lr: 0.1  # each tree's share of what is left to explain
random_rounds: 40
grid:
  agent.nu: [1.0, 10.0, 30.0, 100.0]
  agent.lr: [0.05, 0.1, 0.2]
space:
  agent.nu: tag(log, interval(1, 100))
  agent.lr: tag(log, interval(0.05, 0.2))
