# Your own queries and documents, in LETOR format. See docs/your-data.md.
_target_: bandit_sweep.envs.ranking.Ranking
path: ???
horizon: null  # the default of `rounds`; null is the number of queries
scaling: standard
intercept: true
scale_rewards: true  # built-in agents see the usual rewards as 0 to 1; results keep your units
encoding: null
