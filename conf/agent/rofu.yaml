# ROFU: optimism by regularised gradient ascent.
_target_: bandit_sweep.agents.rofu.ROFU
option: 2
ascent_steps: 5  # M
step_size: 0.03
eta: 1.0
scaling: arm_pulls  # as in the paper's code; or rows, as in its text
anchored: true
grid:
  agent.step_size: [0.003, 0.01, 0.03, 0.1]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.step_size: tag(log, interval(0.003, 0.1))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
