# @package _global_
# The ROFU paper's Figure 2 and Table 2: 784 runs, up to about 20 CPU minutes, a download of 361 MB.
# The paper states no horizon or network: these are Riquelme's. The preferences fix how much each agent explores.
grids:
  - &problems
    env: [census, jester, adult_occupation, statlog, financial, mushroom_risk]
    seed: range(16)
    env.fitted_regret: true
    model.width: 50
    model.hidden_layers: 1
    update.loss: squared
    agent: [neural_linear, greedy]
    +agent.prefers.update.initial_pulls: 1
  - &covertype {<<: *problems, env: covertype, rounds: 2000, env.scaling: standard_all}
  - {<<: *problems, agent: neural_ucb, agent.retry: false}
  - {<<: *covertype, agent: neural_ucb, agent.retry: false}
  - <<:
      - &explorers
        agent: [bootstrap, param_noise, rofu]
        agent.anchored: false
        +agent.prefers.update.initial_pulls: 3
      - *problems
  - <<: [*explorers, *covertype]
  - <<:
      - &dropout {agent: dropout, +agent.prefers.agent.keep: 0.95, +agent.prefers.update.initial_pulls: 3}
      - *problems
  - <<: [*dropout, *covertype]
