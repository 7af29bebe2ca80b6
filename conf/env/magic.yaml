# UCI MAGIC Gamma Telescope, gamma or hadron: 19,020 rows, 2 arms.
_target_: bandit_sweep.envs.published.Classification
horizon: 10000
shuffle: true
coding: one_hot
scaling: standard
intercept: true
fitted_regret: false
data:
  columns: 11
  label: 10
  classes: [g, h]
  files:
    - name: magic/magic04.data
      urls:
        - https://archive.ics.uci.edu/ml/machine-learning-databases/magic/magic04.data
        - https://archive.ics.uci.edu/static/public/159/magic+gamma+telescope.zip#magic04.data
      sha256: e9314b7ebd4b4b59a3b3d65f7316663963777b16a46786877651dbbaa640b36a
      rows: 19020
      first_row_crc32: "7507d5b9"
