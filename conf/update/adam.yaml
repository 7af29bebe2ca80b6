# Warm-started Adam steps, every round.
# `preferred` is the environment's choice, else the agent's, else the value shown.
_target_: bandit_sweep.models.training.Training
every: ${preferred:1}  # rounds between fits
dense_rounds: ${preferred:0}  # fit every round for this many rounds first
initial_pulls: ${preferred:5}  # of each arm, before the agent chooses
steps: ${preferred:4}
batch_size: ${preferred:64}  # null is every stored row
window: ${preferred:null}  # learn from only so many of the newest rows
loss: ${preferred:clamped}  # squared, as in the papers; clamped first clamps f to the rewards seen; or log
optimizer: ${preferred:adam}  # adam, rmsprop or sgd
lr: ${preferred:0.015}
lr_decay: ${preferred:0.001}  # the rate is lr / (1 + lr_decay * steps taken)
weight_decay: ${preferred:0.0007}  # the ridge penalty on the loss summed over n rows...
decay_growth: ${preferred:1.0}  # ...is this times n^decay_growth
decay_to: ${preferred:initial}  # initial or zero; under Adam a strong decay to zero kills ReLUs for good
clip: ${preferred:null}  # the largest norm of a gradient
