# @package _global_
# The ROFU paper's Figure 1, on a random MLP's rewards: 64 runs, 7 CPU minutes.
grids:
  - agent: [rofu, epsilon_greedy]
    env: mlp_reward
    seed: range(16)
    model.width: 32  # the paper states none; this is the reward network's
    update.loss: squared
    agent.ascent_steps: [1, 5, 10]
    agent.anchored: false
    +agent.prefers.update.initial_pulls: 3  # the first release's default, with which docs/results.md was played
