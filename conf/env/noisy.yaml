# Noisy rewards, such as clicks, with useful and useless features. Simulated.
_target_: bandit_sweep.envs.noisy.Noisy
horizon: 10000
reward: click  # or normal (noise of deviation 0.25), or lognormal (the mean times a factor of mean 1)
rate: 0.1  # a middling arm's mean reward
spread: 1.0  # of the means' logits
arms: 5
context: linear  # or curved (a cosine); category (one-hot); per_arm (a vector for each arm)
useful: 5  # features, or categories
useless: 0
prefers:
  model:  # as for env=table
    width: 64
    hidden_layers: 1
