# Your own queries and documents, in LETOR format. See docs/your-data.md.
_target_: bandit_sweep.envs.ranking.Ranking
path: ???
horizon: null
scaling: standard
intercept: true
encoding: utf-8
