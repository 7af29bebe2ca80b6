# @package _global_
# The ROFU paper's Figure 1 with ResNets: 64 runs, about 1,100 CPU hours, a download of 170 MB.
defaults:
  - override /model: resnet
grids:
  - agent: [rofu, epsilon_greedy]
    env: resnet_reward
    seed: range(16)
    update.loss: squared
    update.lr: 0.001  # this rate and the next are from the paper's code
    agent.step_size: 0.0005
    agent.ascent_steps: [1, 5, 10]
    agent.anchored: false
    +agent.prefers.update.initial_pulls: 3  # the first release's default, with which docs/results.md was played
