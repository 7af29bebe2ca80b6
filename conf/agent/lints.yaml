# Linear Thompson sampling.
_target_: bandit_sweep.agents.lints.LinTS
noise: fixed  # or unknown, with the inverse-gamma prior a0, b0
nu: 0.2
lam: 1.0
discount: 1.0  # below 1, each new reward multiplies the weight of the earlier ones by this
a0: 6.0
b0: 6.0
grid:
  agent.nu: [0.03, 0.1, 0.2, 0.4]
  agent.lam: [1.0, 10.0, 50.0]
space:
  agent.nu: tag(log, interval(0.03, 0.4))
  agent.lam: tag(log, interval(1, 50))
