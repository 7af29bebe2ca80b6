# LinUCB: optimism on a ridge regression.
_target_: bandit_sweep.agents.linucb.LinUCB
alpha: ${preferred:0.6}  # the papers' experiments prefer less
lam: 1.0
discount: 1.0  # below 1, each new reward multiplies the weight of the earlier ones by this
grid:
  agent.alpha: [0.1, 0.3, 0.6, 1.5]
  agent.lam: [1.0, 10.0, 50.0]
space:
  agent.alpha: tag(log, interval(0.1, 1.5))
  agent.lam: tag(log, interval(1, 50))
