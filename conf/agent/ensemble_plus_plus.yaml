# Ensemble++: Thompson sampling by a random index, with one network.
_target_: bandit_sweep.agents.ensemble_plus_plus.EnsemblePlusPlus
# The three scales come from 24 trials with three seeds, on Shuttle, satimage, digits and two forms of noisy.
index_size: 8
indices: 16
head_scale: 1.0  # at the authors' 0.1, weight decay keeps A too small to cancel the prior
prior_scale: 0.3
sigma: 0.01
grid:
  agent.prior_scale: [0.03, 0.1, 0.3, 1.0]
  update.weight_decay: [0.0002, 0.0007, 0.002]
space:
  agent.prior_scale: tag(log, interval(0.03, 1))
  update.weight_decay: tag(log, interval(0.0001, 0.01))
