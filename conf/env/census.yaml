# US Census 1990 with the occupation as its label (Riquelme et al.): the first 150,000 rows, 9 arms.
_target_: bandit_sweep.envs.published.Classification
horizon: 2000
shuffle: true
coding: one_hot
scaling: standard_all
intercept: true
fitted_regret: false
data:
  header: true
  columns: 69
  label: 35  # dOccup
  classes: [0, 1, 2, 3, 4, 5, 6, 7, 8]
  categorical: all
  ignore: [0]  # caseid
  most_rows: 150000
  files:
    - name: census1990/USCensus1990.data.txt
      urls:
        - https://archive.ics.uci.edu/ml/machine-learning-databases/census1990-mld/USCensus1990.data.txt
        - https://archive.ics.uci.edu/static/public/116/us+census+data+1990.zip#USCensus1990.data.txt
        - https://storage.googleapis.com/bandits_datasets/USCensus1990.data.txt
      sha256: 38e99f50855ddc03167b715b36519ef40b77295ae4e85dfef0c6429ac79ed799
