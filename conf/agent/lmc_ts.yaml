# Langevin Monte Carlo Thompson sampling.
_target_: bandit_sweep.agents.lmc_ts.LMCTS
step_size: 0.5
temperature: 0.03
prefers:
  update:
    clip: 1.0  # plain gradient steps diverge on outlying contexts
grid:
  agent.temperature: [0.003, 0.01, 0.03, 0.1]
  agent.step_size: [0.1, 0.2, 0.5]
space:
  agent.temperature: tag(log, interval(0.003, 0.1))
  agent.step_size: tag(log, interval(0.1, 0.5))
