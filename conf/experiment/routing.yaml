# @package _global_
# The frontier of score against cost on two tables of prompts: 360 runs, about 5 CPU minutes with the embedding.
grids:
  - agent: [auto, linucb, context_free]
    env: routing
    env.name: llmrouter
    env.budget: [0.12, 0.18, 0.3, 0.5, 0.7, 0.9]
    seed: range(10)
  - agent: [auto, linucb, context_free]
    env: routing
    env.name: paretobandit
    env.budget: [0.000083, 0.000235, 0.000664, 0.00188, 0.00531, 0.015]
    seed: range(10)
