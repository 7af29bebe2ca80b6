# The wheel (Riquelme et al.): a safe arm, and 4 that pay well near the rim. Simulated.
# The noise has deviation 0.05, or 0.01 for the arm that pays 50.
_target_: bandit_sweep.envs.simulated.Wheel
horizon: 2000
delta: 0.95
intercept: true
