# Fashion-MNIST's test images of clothes, 28 by 28 pixels: 10,000 rows, 10 arms.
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
  classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]
  images:
    name: fashion_mnist/t10k-images-idx3-ubyte.gz
    urls:
      - https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-images-idx3-ubyte.gz
    sha256: 346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073
    text_sha256: 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
  labels:
    name: fashion_mnist/t10k-labels-idx1-ubyte.gz
    urls:
      - https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/t10k-labels-idx1-ubyte.gz
    sha256: 67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5
    text_sha256: 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
