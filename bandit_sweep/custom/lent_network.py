"""The built-in network and trainer, lent to a user's agent so that it competes on equal terms."""

import operator

import numpy as np
import torch
from numpy.typing import NDArray

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.state import Stateful
from bandit_sweep.custom.agent import Context
from bandit_sweep.toolkit import Choice, NeuralAgent


class LentNetwork(Stateful):
    """Its methods are public. Results have a row for every arm, so index them with `context.arms`."""

    def __init__(self, learner: NeuralAgent) -> None:
        self._learner = learner  # started, with one lane

    def predict(self, context: Context) -> NDArray[np.float32]:
        """Each arm's predicted reward, [arms]."""
        return self._checked(self._learner.as_rewards(self._learner.scores(self._contexts(context))))

    def features(self, context: Context) -> NDArray[np.float32]:
        """Each arm's last hidden layer, [arms, width]."""
        learner, contexts = self._learner, self._contexts(context)
        if not learner.network.has_features:
            raise TypeError(
                "this model has no last hidden layer: it should return the result of an nn.Linear"
            )
        return self._checked(
            learner.network.hidden(learner.params, learner.network.every_arm(contexts))[None]
        )

    def gradients(self, context: Context) -> NDArray[np.float32]:
        """Each arm's gradient of its prediction (under the log loss, of its logit), [arms, parameters]."""
        return self._checked(self._learner.network.gradients(self._learner.params, self._contexts(context)))

    def update(self, context: Context, arm: int, reward: float) -> None:
        """Store the row, and fit if the schedule says so."""
        if operator.index(arm) not in context.arms or not 0 <= arm < self._learner.problem.arms:
            raise ValueError(f"arm {arm} is not on offer")
        put = self._learner.lanes.put
        choice = Choice.from_log(put(np.array([[arm]], np.int64)))
        self._learner.update(self._contexts(context), choice, put(np.array([[float(reward)]])))

    def _contexts(self, context: Context) -> Contexts:
        problem = self._learner.problem
        if context.x.shape[problem.per_arm :] != problem.shape:  # the kernel would read out of bounds
            raise ValueError(f"a context of shape {context.x.shape}, where the network takes {problem.shape}")
        return Contexts(self._learner.lanes.put(np.array(context.x, np.float32))[None, None], problem.per_arm)

    @staticmethod
    def _checked(results: torch.Tensor) -> NDArray[np.float32]:
        array: NDArray[np.float32] = results[0, 0].numpy(force=True)
        if not np.isfinite(array).all():  # `argmax` would pick the NaN, and play on
            raise FloatingPointError("the network's results are not finite: it diverged")
        return array
