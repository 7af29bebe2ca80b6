# Any classification table of OpenML, by its number: env.id=6 is letter.
_target_: bandit_sweep.envs.openml.OpenML
id: ???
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
