# UCI Covertype, a forest's kind of tree: 581,012 rows, 7 arms.
_target_: bandit_sweep.envs.published.Classification
horizon: 10000
shuffle: true  # the file starts with a class-balanced part
coding: one_hot
scaling: standard
intercept: true
fitted_regret: false
data:
  columns: 55
  label: 54
  classes: [1, 2, 3, 4, 5, 6, 7]
  files:
    - name: covertype/covtype.data.gz
      urls:
        - https://archive.ics.uci.edu/ml/machine-learning-databases/covtype/covtype.data.gz
        - https://ndownloader.figshare.com/files/5976039
        - https://archive.ics.uci.edu/static/public/31/covertype.zip#covtype.data.gz
        - https://storage.googleapis.com/bandits_datasets/covtype.data
      sha256: 614360d0257557dd1792834a85a1cdebfadc3c4f30b011d56afee7ffb5b15771
      text_sha256: 0a9371cef7c964b5475d6053cc3e0894a5aa6f65ad1ed3ecb01c45aa96217945
      rows: 581012
      first_row_crc32: "6d64fd32"
