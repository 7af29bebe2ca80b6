# Pick one of 8 random portfolios of 21 stocks (Riquelme et al.): 3,713 days.
_target_: bandit_sweep.envs.showdown.Financial
horizon: 2000
shuffle: true
coding: one_hot
scaling: none
intercept: true
fitted_regret: false
data:
  format: spaces
  header: true
  columns: 21
  files:
    - name: financial/raw_stock_contexts
      urls:
        - https://storage.googleapis.com/bandits_datasets/raw_stock_contexts
      rows: 3713
