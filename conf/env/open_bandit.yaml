# Open Bandit Dataset (ZOZOTOWN), replayed: 1,374,327 events, 25 of 80 items on offer. Downloads 413 MB.
_target_: bandit_sweep.envs.logged.OpenBandit
evaluation: replay  # or offline, in which all 80 are on offer
pool: 25
shuffle: false
coding: integer
scaling: standard
intercept: false
prefers:
  model:
    width: 32
  update:
    every: 100
    dense_rounds: 200
    steps: 32
events: 1374327
data:
  - name: open_bandit/random/all/all.csv
    member: open_bandit_dataset/random/all/all.csv
    urls: &urls
      - https://research.zozo.com/data_release/open_bandit_dataset.zip
    archive_sha256: &sha256 e8ec18196582a5937381a1776382ca940689b90a18d2dcd1fb635be6df614d78
  - name: open_bandit/random/all/item_context.csv
    member: open_bandit_dataset/random/all/item_context.csv
    urls: *urls
    archive_sha256: *sha256
