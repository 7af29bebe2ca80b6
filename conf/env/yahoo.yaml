# Yahoo! Today Module R6A, replayed: 4.7 million visits a day, about 20 articles. Needs a signed agreement.
# An article without exactly features 1 to 6 (109528 is known to be one) is taken out of its pools.
_target_: bandit_sweep.envs.yahoo.Yahoo
days: [1]
evaluation: replay  # or offline
shuffle: false
prefers:
  model:
    width: 16
  update:
    every: 100
    dense_rounds: 200
    steps: 32
