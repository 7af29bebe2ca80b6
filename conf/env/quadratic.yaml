# A vector x for each arm, and the mean reward 10 (x'a)^2. Simulated.
# It is even in x, as cosine is, so a linear model has nothing to learn.
_target_: bandit_sweep.envs.simulated.Ball
horizon: 10000
function: quadratic  # or quadratic_form: x'A'Ax, with a standard normal matrix A
arms: 4
features: 20
noise_variance: 1.0
