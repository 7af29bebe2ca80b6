# UCI Adult with the occupation as its label (Riquelme et al.): 45,222 complete rows, 14 arms.
_target_: bandit_sweep.envs.published.Classification
horizon: 2000
shuffle: true
coding: one_hot
scaling: standard_all
intercept: true
fitted_regret: false
data:
  format: c4.5
  columns: 15
  label: 6
  classes: [Adm-clerical, Armed-Forces, Craft-repair, Exec-managerial, Farming-fishing,
    Handlers-cleaners, Machine-op-inspct, Other-service, Priv-house-serv, Prof-specialty,
    Protective-serv, Sales, Tech-support, Transport-moving]
  categorical: [1, 3, 5, 7, 8, 9, 13, 14]
  drop_incomplete: true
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
