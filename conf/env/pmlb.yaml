# The benchmark's thirty tables, from PMLB: env.name=letter is one; all, tuning and test are several.
_target_: bandit_sweep.envs.published.Pmlb
name: all
horizon: 10000
shuffle: true
coding: one_hot
scaling: standard
intercept: true
fitted_regret: false
prefers:
  model:  # as for env=table
    width: 64
    hidden_layers: 1
