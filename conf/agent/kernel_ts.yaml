# KernelTS: scores sampled from the posterior of a kernel regression.
_target_: bandit_sweep.agents.kernel_ts.KernelTS
nu: 0.3
kernel: gaussian  # or laplace
bandwidth: 1.0  # times the median distance between contexts
lam: 0.3
budget: 200  # centres an arm; later rows are projected on them
grid:
  agent.nu: [0.1, 0.3, 0.6]
  agent.bandwidth: [0.5, 1.0]
  agent.lam: [0.1, 1.0]
space:
  agent.nu: tag(log, interval(0.1, 0.6))
  agent.bandwidth: tag(log, interval(0.5, 1))
  agent.lam: tag(log, interval(0.1, 1))
