# A vector x for each arm, and the mean reward 10 (x'a)^2. Simulated.
_target_: bandit_sweep.envs.simulated.Ball
horizon: 10000
function: quadratic
arms: 4
features: 20
noise_variance: 1.0
