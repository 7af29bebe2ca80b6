# @package _global_
# The ROFU paper's Figure 1, on a random MLP's rewards: 64 runs, under 7 CPU minutes.
grids:
  - <<: &paper
      env: mlp_reward
      seed: range(16)
      model.width: 32  # the paper states none; this is the reward network's
      update.loss: squared
      # These values define the experiment of docs/papers.md. As preferences, they leave tune=true free to vary them.
      +agent.prefers.update.initial_pulls: 3
    agent: rofu
    agent.ascent_steps: [1, 5, 10]
    agent.anchored: false
  - {<<: *paper, agent: epsilon_greedy, +agent.prefers.agent.epsilon: 0.01}
