# Greedy, but a uniform arm with chance epsilon.
_target_: bandit_sweep.agents.epsilon_greedy.EpsilonGreedy
epsilon: ${preferred:0.05}  # the ROFU paper's experiments prefer less
grid:
  agent.epsilon: [0.001, 0.003, 0.01, 0.05]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.epsilon: tag(log, interval(0.001, 0.05))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
