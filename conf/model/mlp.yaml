# A ReLU network.
# `preferred` is the environment's choice, else the agent's, else the value shown.
_target_: bandit_sweep.models.mlp.MLP
width: ${preferred:16}
hidden_layers: ${preferred:2}
arms: ${preferred:heads}  # on shared contexts: disjoint (a first layer an arm) or heads (an output an arm)
# The Empirical Study's network is disjoint; Riquelme's and the ROFU paper's have heads.
bias: ${preferred:true}
init: ${preferred:fan_in}  # uniform within init_scale / sqrt(fan in); `uniform` is within init_scale
init_scale: ${preferred:0.3}
