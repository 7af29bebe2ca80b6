# KernelUCB: optimism on a kernel regression.
_target_: bandit_sweep.agents.kernel_ucb.KernelUCB
alpha: 1.0
kernel: gaussian  # or laplace
bandwidth: 1.0  # times the median distance between contexts
lam: 0.3
budget: 200  # centres an arm; later rows are projected on them
grid:
  agent.alpha: [0.3, 1.0, 2.0]
  agent.bandwidth: [0.5, 1.0]
  agent.lam: [0.1, 1.0]
space:
  agent.alpha: tag(log, interval(0.3, 2))
  agent.bandwidth: tag(log, interval(0.5, 1))
  agent.lam: tag(log, interval(0.1, 1))
