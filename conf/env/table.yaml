# Your own table (CSV, Excel, JSON or Parquet): a row is a round. See docs/your-data.md.
_target_: bandit_sweep.envs.table.Table
path: ???
name: null  # what the report calls it
label: null
rewards: null
costs: null  # for each of `rewards`, a column or a number; see docs/routing.md
cost_weight: 0  # agents maximise the reward less this times the cost
budget: null  # the most that a round may cost, on average over the run
offered: null  # a column that lists the arms on offer; nor is an arm on offer where its reward is empty
features: null
ignore: []
categorical: []
hashed: []  # identifiers and free text
hash_size: 256  # the features of each hashed column
text: []  # sentences, which the encoder turns into vectors; see docs/text.md
encoder: sentence-transformers/all-MiniLM-L6-v2  # a name on the Hugging Face hub, or a folder
vectors: []  # numeric columns that together are one vector, such as [e*]; a column of lists needs no key
components: 32  # the principal components that each vector is cut to; null keeps all
cap_rounds: false  # true: a table with fewer rows than `rounds` plays them all
shuffle: true
coding: one_hot
scaling: robust
intercept: true
scale_rewards: true  # built-in agents see the usual rewards as 0 to 1; results keep your units
fitted_regret: false
prefers:
  model:  # the study's two layers of 16 are too narrow for ten or more arms
    width: 64
    hidden_layers: 1
# How the file was saved. Where one of these is null, the file itself shows it.
encoding: null
sheet: null
header_line: null
separator: null
decimal: null
spellings: null
missing: [na, n/a, nan, "null", "?", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
