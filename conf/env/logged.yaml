# Your own log of decisions and clicks: a row is an event. See docs/logs.md.
_target_: bandit_sweep.envs.logged.Logged
path: ???
name: null  # what the report calls it
arm: ???
reward: ???
features: ???
categorical: []
hashed: []  # identifiers and free text
hash_size: 256  # the features of each hashed column
text: []  # sentences, which the encoder turns into vectors; see docs/text.md
encoder: sentence-transformers/all-MiniLM-L6-v2  # a name on the Hugging Face hub, or a folder
vectors: []  # numeric columns that together are one vector, such as [e*]; a column of lists needs no key
components: 32  # the principal components that each vector is cut to; null keeps all
propensity: null
logging: null  # in place of propensity: uniform, or fixed for an uneven split that never changed
evaluation: offline  # says what to ship; replay compares agents while they learn
time: null  # the column of the events' times; by default the file's one column of timestamps
offered: null  # the column of the arms on offer
unit: null  # the column that ties events together, such as a user's
proposed: null  # the column of another model's choices, for agent=proposed
users: null  # a table of features, with a row for each value of the unit
items: null
item_features: null
interactions: true
pool: null
shuffle: true
coding: one_hot
scaling: robust
intercept: true
scale_rewards: true  # built-in agents see the usual rewards as 0 to 1; results keep your units
prefers:
  model:  # as for env=table
    width: 64
    hidden_layers: 1
  update:
    lr_decay: 0.01  # at the shared decay, the steps' own noise hides a small gap between rare clicks
# How the file was saved. Where one of these is null, the file itself shows it.
encoding: null
sheet: null
header_line: null
separator: null
decimal: null
spellings: null
missing: [na, n/a, nan, "null", "?", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
