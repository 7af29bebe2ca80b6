# Vowpal Wabbit. It needs the extra `vw`.
_target_: bandit_sweep.agents.vw.VowpalWabbit
algorithm: regcb_disjoint  # or, as in the Contextual Bandit Bake-off: regcb, greedy, cover, bag, squarecb
lr: 0.2  # at VW's own 0.5, a few failures can rule an arm out in contexts where it was never tried
min_reward: 0.0  # RegCB must be told the range of rewards
max_reward: 1.0
grid:  # the bake-off's nine rates, and three between them
  agent.lr: [0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 3.0, 10.0]
space:
  agent.lr: tag(log, interval(0.001, 10))
