# The training recipe of Riquelme, Tucker and Snoek (2018). As in their code, the rate never restarts.
_target_: bandit_sweep.models.training.Training
every: 50
dense_rounds: 0
initial_pulls: 2
steps: 100
batch_size: 512
window: null
loss: squared
optimizer: rmsprop
lr: 0.1
lr_decay: 0.5
weight_decay: 0.0
decay_growth: 0.0
decay_to: zero
clip: 5.0
