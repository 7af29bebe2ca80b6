# UCI Statlog Shuttle's training file (Riquelme et al.): 43,500 rows, 7 arms.
_target_: bandit_sweep.envs.published.Classification
horizon: 2000
shuffle: true
coding: one_hot
scaling: standard_all
intercept: true
fitted_regret: false
data:
  format: spaces
  columns: 10
  label: 9
  classes: [1, 2, 3, 4, 5, 6, 7]
  files:
    - name: shuttle/shuttle.trn.Z
      urls:
        - https://archive.ics.uci.edu/ml/machine-learning-databases/statlog/shuttle/shuttle.trn.Z
        - https://archive.ics.uci.edu/static/public/148/statlog+shuttle.zip#shuttle.trn.Z
        - https://storage.googleapis.com/bandits_datasets/shuttle.trn
      sha256: ffd2cbf221d4982ccc77c674621c23291447f3fd9484c00d8078858965e0e7ed
      text_sha256: 87b24ee9fb5137e1d417659cf905d84d0e15342bbaa60770f1ae83da1a38200a
      rows: 43500
      first_row_crc32: "ac5523ec"
