# The choices that another model made, from the column of a log that env.proposed names.
_target_: bandit_sweep.agents.proposed.Proposed
grid: {}
space: {}
