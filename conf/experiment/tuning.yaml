# @package _global_
# How the defaults were chosen: twelve trials an agent on 27 problems of every kind, about 3 CPU hours.
tune: true
grids:
  - &agents
    agent: [uniform, auto, bootstrap, dropout, ee_net, epsilon_greedy, fastcb, greedy, kernel_ts, kernel_ucb, lints, linucb,
            lmc_ts, neural_linear, neural_linear_lm, neural_linucb, neural_ts, neural_ucb, npr, param_noise, rofu, squarecb,
            tree_ts, tree_ucb]
    seed: range(2)
    env: shuttle
    rounds: 5000
  - {<<: *agents, env: pmlb, env.name: tuning, rounds: 1500}
  - {<<: *agents, env: pmlb, env.name: letter, rounds: 5000}
  - &noisy {<<: *agents, env: noisy, rounds: 2500, env.rate: 0.1, env.arms: 10, env.useful: 10}
  - {<<: *noisy, env.rate: 0.5, env.arms: 10, env.useful: 0}
  - {<<: *noisy, env.rate: 0.2, env.arms: 5, env.useful: 0, env.useless: 20}
  - {<<: *noisy, env.rate: 0.3, env.arms: 4, env.useful: 6, env.context: category}
  - {<<: *noisy, env.rate: 0.1, env.arms: 100, env.useful: 3}
  - {<<: *noisy, env.rate: 0.05, env.arms: 20, env.useful: 8, env.useless: 4, env.context: per_arm}
  - {<<: *noisy, env.rate: 0.5, env.arms: 4, env.useful: 3, env.context: curved, env.reward: normal, env.spread: 2.0}
  - {<<: *noisy, env.rate: 0.2, env.arms: 5, env.useful: 5, env.useless: 5, env.reward: lognormal}
  - {<<: *noisy, env.rate: 0.1, env.arms: 2, env.useful: 4, env.context: category, rounds: 5000}
  - {<<: *noisy, env.rate: 0.005, env.arms: 3, env.useful: 2, env.context: category, rounds: 10000}
