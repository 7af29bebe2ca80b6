# Mean rewards from a random two-layer network (the ROFU paper): 10 arms. Simulated.
_target_: bandit_sweep.envs.simulated.MlpReward
horizon: 5000
arms: 10
features: 10
width: 32
noise_variance: 0.05
intercept: true
