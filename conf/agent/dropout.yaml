# Greedy under a fresh dropout mask.
_target_: bandit_sweep.agents.dropout.Dropout
keep: ${preferred:0.9}  # the ROFU paper's experiment prefers more
prefers:
  model:  # two narrow layers under dropout stop trying an arm on some seeds
    width: 64
    hidden_layers: 1
grid:
  agent.keep: [0.8, 0.9, 0.95, 0.99]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.keep: interval(0.8, 0.99)
  update.weight_decay: tag(log, interval(0.0001, 0.01))
