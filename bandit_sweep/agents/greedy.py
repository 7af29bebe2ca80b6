"""Greedy: play the arm with the highest prediction f. Only the noise of training explores."""

from bandit_sweep.toolkit import NeuralAgent, settings


@settings
class Greedy(NeuralAgent):
    """The base's scores are the network's predictions, and nothing is added to them."""
