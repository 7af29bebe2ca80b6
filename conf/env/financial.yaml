# Pick one of 8 random portfolios of 21 stocks (Riquelme et al.): 3,713 days.
# The portfolios have unit length. Arm a, from 0, has noise of deviation 0.01 (a + 1).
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
