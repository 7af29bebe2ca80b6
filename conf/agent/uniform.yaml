# Every arm with equal chance.
_target_: bandit_sweep.agents.uniform.Uniform
grid: {}
space: {}
