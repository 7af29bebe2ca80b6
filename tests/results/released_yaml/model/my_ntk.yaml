# The network of NeuralUCB's analysis: no biases, two mirrored halves, an output that starts at zero.
_target_: bandit_sweep.models.ntk.NTK
width: 16
hidden_layers: 2
