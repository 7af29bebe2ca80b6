# MNIST's test images of handwritten digits, 28 by 28 pixels: 10,000 rows, 10 arms.
_target_: bandit_sweep.envs.published.Images
horizon: 10000
shuffle: true
coding: one_hot
scaling: none
intercept: false  # true flattens the images
fitted_regret: false
prefers:
  model:
    width: 64
    hidden_layers: 1
  update:
    lr: 0.004  # hundreds of inputs that move together need a shorter step
data:
  classes: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]
  images:
    name: mnist/t10k-images-idx3-ubyte.gz
    urls:
      - https://ossci-datasets.s3.amazonaws.com/mnist/t10k-images-idx3-ubyte.gz
      - https://storage.googleapis.com/cvdf-datasets/mnist/t10k-images-idx3-ubyte.gz
    sha256: 8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6
    text_sha256: 0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7
  labels:
    name: mnist/t10k-labels-idx1-ubyte.gz
    urls:
      - https://ossci-datasets.s3.amazonaws.com/mnist/t10k-labels-idx1-ubyte.gz
      - https://storage.googleapis.com/cvdf-datasets/mnist/t10k-labels-idx1-ubyte.gz
    sha256: f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6
    text_sha256: ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2
