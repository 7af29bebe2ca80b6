# Thompson sampling that ignores the context. An agent that does not beat it has gained nothing from the features.
_target_: bandit_sweep.agents.context_free.ContextFree
grid: {}
space: {}
