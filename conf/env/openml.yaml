# Any classification table of OpenML, by its number: env.id=6 is letter.
# Columns of dates or free text, and rows with no label, are left out with a warning.
# Missing cells and limits are as for env=table.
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
