# Recommend one of 8 jokes from a user's ratings of 32 (Riquelme et al.): 19,181 users.
_target_: bandit_sweep.envs.showdown.Jester
horizon: 2000
shuffle: true
coding: one_hot
scaling: none
intercept: true
fitted_regret: false
shuffle_jokes: true  # each seed picks its own 8; false takes the file's last 8
data:
  name: jester/jester_data_40jokes_19181users.npy
  urls:
    - https://storage.googleapis.com/bandits_datasets/jester_data_40jokes_19181users.npy
