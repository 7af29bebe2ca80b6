# Yahoo! Today Module R6A, replayed: 4.7 million visits a day, about 20 articles. Needs a signed agreement.
_target_: bandit_sweep.envs.yahoo.Yahoo
days: [1]
shuffle: false
prefers:
  model:
    width: 16
  update:
    every: 100
    dense_rounds: 200
    steps: 32
