# @package _global_
# The ROFU paper's Figure 1 with ResNets: 64 runs, about 1,100 CPU hours, a download of 170 MB.
defaults:
  - override /model: resnet
grids:
  - <<: &paper
      env: resnet_reward
      seed: range(16)
      update.loss: squared
      update.lr: 0.001  # this rate and ROFU's step are from the paper's code
      # These values define the experiment of docs/papers.md. As preferences, they leave tune=true free to vary them.
      +agent.prefers.update.initial_pulls: 3
    agent: rofu
    agent.step_size: 0.0005
    agent.ascent_steps: [1, 5, 10]
    agent.anchored: false
  - {<<: *paper, agent: epsilon_greedy, +agent.prefers.agent.epsilon: 0.01}
