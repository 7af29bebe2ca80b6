# Greedy on noisy parameters.
_target_: bandit_sweep.agents.param_noise.ParamNoise
sigma: 0.01
epsilon: 0.1
grid:
  agent.sigma: [0.001, 0.003, 0.01, 0.05]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.sigma: tag(log, interval(0.001, 0.05))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
