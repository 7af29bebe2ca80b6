# UCI Adult, income above or below $50,000: 48,842 rows, 2 arms.
_target_: bandit_sweep.envs.published.Classification
horizon: 10000
shuffle: true
coding: one_hot
scaling: standard
intercept: true
fitted_regret: false
data:
  format: c4.5
  columns: 15
  label: 14
  classes: ["<=50K", ">50K"]
  categorical: [1, 3, 5, 6, 7, 8, 9, 13]
  files:
    - name: adult/adult.data
      urls:
        - https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.data
        - https://archive.ics.uci.edu/static/public/2/adult.zip#adult.data
      sha256: 5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d
      rows: 32561
      first_row_crc32: "6962332b"
    - name: adult/adult.test
      urls:
        - https://archive.ics.uci.edu/ml/machine-learning-databases/adult/adult.test
        - https://archive.ics.uci.edu/static/public/2/adult.zip#adult.test
      sha256: a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05
      rows: 16281
      first_row_crc32: "3027f526"
