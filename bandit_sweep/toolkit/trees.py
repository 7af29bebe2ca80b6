"""What TEUCB and TETS share: boosted trees, and the uncertainty of their leaves.

One ensemble predicts every arm's reward; on shared contexts the arm is a further, one-hot input. With c, o
and s^2 the count, mean and variance of the contributions in a leaf (`models/trees`), over the leaves that x
reaches

    mean = the mean reward + sum o,  variance = sum s^2 / c

The trees are grown after `random_rounds`, and again whenever ceil(8 ln t) rises: about 55 times in 10,000
rounds. In between, only the leaves' statistics change. They compute on the CPU, whatever the lanes' device.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.core.settings import Count, PositiveCount, PositiveProbability, settings
from bandit_sweep.models.backends import new_history
from bandit_sweep.models.row_summary import WeightedRows
from bandit_sweep.toolkit.base import Choice
from bandit_sweep.toolkit.logged_rows import LoggedRows
from bandit_sweep.toolkit.rehearsal import RehearsingAgent


def stage(rounds: int) -> int:
    """The trees are grown again whenever it rises."""
    return math.ceil(8 * math.log(rounds))


@settings
class TreeAgent(RehearsingAgent):
    trees: PositiveCount
    leaves: Annotated[Count, Field(ge=2, le=4096)]  # the most in one tree
    lr: PositiveProbability
    random_rounds: Annotated[Count, Field(ge=2)]  # a variance needs two rows

    uses_weights = False

    @property
    def backend(self) -> str:
        return "kernel"

    def start(self, problem: Problem, lanes: Lanes) -> None:
        from bandit_sweep.models.trees import BoostedTrees  # Numba is slow to import

        super().start(problem, lanes)
        self.history = new_history(problem, lanes, "kernel" if lanes.use_float32_kernels else "torch")
        flags = 0 if problem.per_arm else problem.arms
        self.ensemble = BoostedTrees(self.trees, self.leaves, each_lane(self.lr, len(lanes)), flags)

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
        x = _rows(contexts.x, self.problem.features)
        shape = *contexts.x.shape[:2], self.pool_size(contexts)
        mean, variance = self.ensemble.mean_and_variance(x).reshape(2, *shape)
        return self.lanes.put(mean), self.lanes.put(variance)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        seen, t = self.history, self.round
        seen.add(x, arm, reward)
        if self.summary:
            self.put_off(x, arm, reward)
        if self.summary or t < self.random_rounds:
            return
        if t == self.random_rounds or stage(t) > stage(t - 1):
            x, arms, rewards = (part[:, : seen.count] for part in (seen.x, seen.arms, seen.rewards))
            self.ensemble.regrow(*self._inputs(x, arms), rewards.numpy(force=True))
        else:
            self.ensemble.add(*self._inputs(x, arm), reward.numpy(force=True))

    def taking_a_batch(self) -> AbstractContextManager[None]:
        return self.rehearsing() if self.summary else nullcontext()

    def revise(self, new: WeightedRows, rewards: Tensor) -> None:
        """Trees that are grown keep their splits, as new ones would need the old rows."""
        if self.ensemble.is_grown:
            x, arms, weights = (torch.cat(parts, 1) for parts in zip(new, self.stand_ins(), strict=True))
            self.ensemble.revise(*self._inputs(x, arms), weights[0].numpy(), rewards[0].numpy())
        elif len(rewards[0]) > 1:
            self.ensemble.regrow(*self._inputs(new.x, new.arms), rewards.numpy())

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        x = rows.stored_in(self.history).x[:, : len(rows)]
        self.ensemble.regrow(*self._inputs(x, rows.arms), rows.rewards.numpy(force=True))
        yield

    def _inputs(self, x: Tensor, arms: Tensor) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        return _rows(x, self.problem.features), np.ascontiguousarray(arms.numpy(force=True), np.int64)


def _rows(x: Tensor, features: int) -> NDArray[np.float32]:
    """[lanes, rows, features]"""
    return np.ascontiguousarray(x.numpy(force=True), np.float32).reshape(len(x), -1, features)
