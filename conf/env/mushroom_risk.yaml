# Eat a mushroom or pass, at the risk of poisoning (Riquelme et al.): 2 arms.
# Uniform choice loses 4.91 a round.
_target_: bandit_sweep.envs.showdown.MushroomRisk
horizon: 2000
shuffle: true
coding: one_hot
scaling: standard
intercept: true
fitted_regret: false
data:
  columns: 23
  label: 0
  classes: [e, p]
  categorical: all
  files:
    - name: mushroom/agaricus-lepiota.data
      urls:
        - https://archive.ics.uci.edu/ml/machine-learning-databases/mushroom/agaricus-lepiota.data
        - https://archive.ics.uci.edu/static/public/73/mushroom.zip#agaricus-lepiota.data
        - https://storage.googleapis.com/bandits_datasets/mushroom.data
      sha256: e65d082030501a3ebcbcd7c9f7c71aa9d28fdfff463bf4cf4716a3fe13ac360e
      rows: 8124
      first_row_crc32: "b2a049b8"
