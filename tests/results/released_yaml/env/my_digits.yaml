# Handwritten digits, 8 by 8 pixels: 1,797 rows, 10 arms. Needs no download.
_target_: bandit_sweep.envs.published.Digits
shuffle: true
coding: one_hot
scaling: standard
intercept: true
fitted_regret: false
