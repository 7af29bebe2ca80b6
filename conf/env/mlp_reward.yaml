# Mean rewards from a random two-layer network (the ROFU paper): 10 arms. Simulated.
# The seed draws the network, scaled so that its outputs have a mean square of about 1.
# The paper states no width or horizon, and its noise figures are read here as variances.
_target_: bandit_sweep.envs.simulated.MlpReward
horizon: 5000
arms: 10
features: 10
width: 32
noise_variance: 0.05
intercept: true
