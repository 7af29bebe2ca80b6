# EE-Net: a second network, on the first one's gradient, learns how far that falls short of the reward.
_target_: bandit_sweep.agents.ee_net.EENet
weight: 0.1  # of the second network; the paper's is 1, its code's 0.1 and later 0.01
gradient_size: 32
width: 16  # of the second network
retry: true  # play a neglected arm again where no arm is expected to pay; not in the paper
prefers:
  update:
    loss: squared  # a clamped f sinks below the rewards on purpose, which is no shortfall
grid:
  agent.weight: [0.01, 0.1, 0.3, 1.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.weight: tag(log, interval(0.01, 1))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
