# Your own log of decisions and clicks, replayed: a row is an event. See docs/your-data.md.
_target_: bandit_sweep.envs.logged.Logged
path: ???
arm: ???
reward: ???
features: ???
categorical: []
propensity: null
logging: null
items: null
item_features: null
interactions: true
pool: null
shuffle: true
coding: one_hot
scaling: robust
intercept: true
scale_rewards: true  # built-in agents see the usual rewards as 0 to 1; results keep your units
encoding: utf-8
header_line: 1
separator: null
decimal: null
spellings: null
missing: [na, n/a, nan, "null", "?", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
