# @package _global_
# How the defaults were chosen: 13,440 runs, 50 CPU minutes.
tune: true
grids:
  - &agents
    agent: [bootstrap, dropout, epsilon_greedy, greedy, lints, linucb, lmc_ts, neural_linear, neural_linear_lm,
            neural_linucb, neural_ts, neural_ucb, npr, param_noise, rofu, squarecb]
    seed: range(10)
    env: shuttle
    rounds: 2000
  - {<<: *agents, env: [adult, covertype, digits], rounds: 1500}
  - {<<: *agents, env: [mushroom, mlp_reward, quadratic], rounds: 800}
