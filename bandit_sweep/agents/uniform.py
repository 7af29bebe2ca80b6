"""Uniform: every arm on offer with equal chance. The floor that any learner must beat."""

from torch import Tensor

from bandit_sweep.agents.shared.base import Choice, LaneAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.settings import settings


@settings
class Uniform(LaneAgent):
    capturable = True

    def select(self, contexts: Contexts) -> Choice:
        return self.best(self.indifferent(contexts), contexts)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        """Nothing to learn."""
