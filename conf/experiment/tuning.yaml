# @package _global_
# How defaults are chosen: twelve trials of auto, or of agent=uniform,NAME, on 34 problems of every kind, in minutes.
tune: true
grids:
  - &agents
    agent: [uniform, context_free, auto]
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
  # Wide.
  - {<<: *noisy, env.rate: 0.5, env.arms: 8, env.useful: 0, env.useless: 384}
  - {<<: *noisy, env.rate: 0.3, env.arms: 5, env.useful: 3, env.useless: 100}
  # Features that tell nothing, or none.
  - {<<: *noisy, env.rate: 0.5, env.arms: 3, env.useful: 0, env.useless: 10, env.spread: 0.4}
  - {<<: *noisy, env.rate: 0.05, env.arms: 4, env.useful: 0, env.useless: 5}
  - {<<: *noisy, env.rate: 0.5, env.arms: 5, env.useful: 0, env.useless: 5, env.reward: normal}
  - {<<: *noisy, env.rate: 0.2, env.arms: 5, env.useful: 0, env.useless: 3, env.reward: lognormal}
  - {<<: *noisy, env.rate: 0.3, env.arms: 4, env.useful: 0}
