"""What TEUCB and TETS share: boosted trees, and the uncertainty of their leaves.

One ensemble predicts every arm's reward; on shared contexts the arm is a further, one-hot input. With c, o
and s^2 the count, mean and variance of the contributions in a leaf (`models/trees`), over the leaves that x
reaches

    mean = the mean reward + sum o,  variance = sum s^2 / c

The trees are grown after `random_rounds`, and again whenever ceil(8 ln t) rises: about 55 times in 10,000
rounds. In between, only the leaves' statistics change.
"""

import math
from abc import abstractmethod
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from bandit_sweep.agents.shared.base import Choice
from bandit_sweep.agents.shared.host import HostAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.core.settings import Count, PositiveChance, PositiveCount, settings
from bandit_sweep.models.history import History


def _stage(rounds: int) -> int:
    return math.ceil(8 * math.log(rounds))


@settings
class TreeAgent(HostAgent):
    trees: PositiveCount
    leaves: Annotated[Count, Field(ge=2, le=4096)]  # the most in one tree
    lr: PositiveChance
    random_rounds: Annotated[Count, Field(ge=2)]  # a variance needs two rows

    @property
    def backend(self) -> str:
        return "kernel"

    def start(self, problem: Problem, lanes: Lanes) -> None:
        from bandit_sweep.models.trees import BoostedTrees  # Numba is slow to import

        super().start(problem, lanes)
        self.history = History(problem, lanes)
        self.ensemble = BoostedTrees(self.trees, self.leaves, each_lane(self.lr, len(lanes)))

    @abstractmethod
    def scores(self, mean: Tensor, variance: Tensor) -> Tensor:
        """All three are [lanes, events, arms]."""

    def select(self, contexts: Contexts) -> Choice:
        if self.round < self.random_rounds:
            return self.best(self.indifferent(contexts), contexts)
        return self.best(self.scores(*self.mean_and_variance(contexts)), contexts)

    def predict(self, contexts: Contexts) -> Tensor:
        grown = self.round >= self.random_rounds
        return self.mean_and_variance(contexts)[0] if grown else self.indifferent(contexts)

    def mean_and_variance(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        lanes, events = contexts.x.shape[:2]
        size = self.pool_size(contexts)
        x = contexts.x.flatten(1, 2) if contexts.per_arm else contexts.x.repeat_interleave(size, 1)
        mean, variance = self.ensemble.mean_and_variance(self._inputs(x, torch.arange(events * size) % size))
        return self.lanes.put(mean.reshape(lanes, events, -1)), self.lanes.put(
            variance.reshape(lanes, events, -1)
        )

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        seen, t = self.history, self.round
        seen.add(x, arm, reward)
        if t < self.random_rounds:
            return
        regrowing = t == self.random_rounds or _stage(t) > _stage(t - 1)
        rows = slice(0 if regrowing else seen.count - 1, seen.count)
        take_in = self.ensemble.regrow if regrowing else self.ensemble.add
        take_in(self._inputs(seen.x[:, rows], seen.arms[:, rows]), seen.rewards[:, rows].numpy(force=True))

    def _inputs(self, x: Tensor, arms: Tensor) -> NDArray[np.float32]:
        """x [lanes, rows, *shape] and `arms` [lanes, rows] or [rows], as [lanes, rows, inputs]."""
        features = self.problem.features
        inputs = np.empty((*x.shape[:2], self._width(self.problem)), np.float32)
        inputs[..., :features] = x.flatten(2).numpy(force=True)
        inputs[..., features:] = arms.numpy(force=True)[..., None] == np.arange(inputs.shape[2] - features)
        return inputs

    def _width(self, problem: Problem) -> int:
        return problem.features + (0 if problem.per_arm else problem.arms)

    def lane_bytes(self, problem: Problem) -> int:
        return 8 * problem.rounds * (self._width(problem) + 3) + 52 * self.trees * self.leaves
