# The network of Riquelme, Tucker and Snoek (2018): one hidden layer of 50, an output an arm.
_target_: bandit_sweep.models.mlp.MLP
width: 50
hidden_layers: 1
arms: heads
bias: true
init: uniform
init_scale: 0.3
