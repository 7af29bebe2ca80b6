# MSLR-WEB10K: choose one of a query's documents, 136 features each. Needs a download by hand.
_target_: bandit_sweep.envs.ranking.Web10K
horizon: 15000
scaling: standard
intercept: true
prefers:
  model:
    width: 64
  update:
    every: 100
    dense_rounds: 200
    steps: 32
data:
  - name: mslr_web10k/Fold1/train.txt
    sha256: 6eb3fae4e1186e1242a6520f53a98abdbcde5b926dd19a28e51239284b1d55dc
    page: &page Fold1 of MSLR-WEB10K.zip from https://www.microsoft.com/en-us/research/project/mslr/
  - name: mslr_web10k/Fold1/vali.txt
    sha256: e86fb3fe7e8a5f16479da7ce04f783ae85735f17f66016786c3ffc797dd9d4db
    page: *page
  - name: mslr_web10k/Fold1/test.txt
    sha256: 33fe002374a4fce58c4e12863e4eee74745d5672a26f3e4ddacc20ccfe7d6ba0
    page: *page
