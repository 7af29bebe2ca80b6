# NeuralLinear with limited memory and likelihood matching.
_target_: bandit_sweep.agents.neural_linear_lm.NeuralLinearLM
lam: 0.25
a0: 6.0
b0: 1.0
memory: 1000  # rows kept
matching_steps: 1  # projected gradient steps after each fit
count_once: true  # false counts the kept rows again at every fit, as published
prefers:
  update:
    loss: squared  # the regression needs rewards that are linear in the last hidden layer
grid:
  agent.b0: [0.03, 0.2, 1.0, 6.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.b0: tag(log, interval(0.03, 6))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
