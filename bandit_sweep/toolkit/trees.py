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
from bandit_sweep.models.history import History
from bandit_sweep.models.row_summary import WeightedRows
from bandit_sweep.toolkit.base import Choice
from bandit_sweep.toolkit.logged_rows import LoggedRows
from bandit_sweep.toolkit.rehearsal import RehearsingAgent

_INPUTS_AT_ONCE = 2**24  # On shared contexts, an event's inputs grow with the square of the arms.


def _stage(rounds: int) -> int:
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
        x, repeats = (contexts.x.flatten(1, 2), 1) if contexts.per_arm else (contexts.x, size)
        pairs = torch.arange(events * size)  # of an event and an arm
        at_once = max(_INPUTS_AT_ONCE // (lanes * (self.problem.features + self._flags)), 1)
        parts = [
            self.ensemble.mean_and_variance(self._inputs(x[:, part // repeats], part % size))
            for part in pairs.split(at_once)
        ]
        mean, variance = (np.hstack(both).reshape(lanes, events, size) for both in zip(*parts, strict=True))
        return self.lanes.put(mean), self.lanes.put(variance)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        seen, t = self.history, self.round
        seen.add(x, arm, reward)
        if self.summary:
            self.put_off(x, arm, reward)
        if self.summary or t < self.random_rounds:
            return
        regrowing = t == self.random_rounds or _stage(t) > _stage(t - 1)
        rows = slice(0 if regrowing else seen.count - 1, seen.count)
        take_in = self.ensemble.regrow if regrowing else self.ensemble.add
        take_in(self._inputs(seen.x[:, rows], seen.arms[:, rows]), seen.rewards[:, rows].numpy(force=True))

    def taking_a_batch(self) -> AbstractContextManager[None]:
        return self.rehearsing() if self.summary else nullcontext()

    def revise(self, new: WeightedRows, rewards: Tensor) -> None:
        """Trees that are grown keep their splits, as new ones would need the old rows."""
        if self.ensemble.is_grown:
            x, arms, weights = (torch.cat(parts, 1) for parts in zip(new, self.stand_ins(), strict=True))
            self.ensemble.revise(self._inputs(x, arms), weights[0].numpy(), rewards[0].numpy())
        elif len(rewards[0]) > 1:
            self.ensemble.regrow(self._inputs(new.x, new.arms), rewards.numpy())

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        x = rows.stored_in(self.history).x[:, : len(rows)]
        self.ensemble.regrow(self._inputs(x, rows.arms), rows.rewards.numpy(force=True))
        yield

    @property
    def _flags(self) -> int:
        """The inputs that name the arm."""
        return 0 if self.problem.per_arm else self.problem.arms

    def _inputs(self, x: Tensor, arms: Tensor) -> NDArray[np.float32]:
        """x [lanes, rows, *shape] and `arms` [lanes, rows] or [rows], as [lanes, rows, inputs]."""
        features, flags = self.problem.features, self._flags
        inputs = np.empty((*x.shape[:2], features + flags), np.float32)
        inputs[..., :features] = x.flatten(2).numpy(force=True)
        inputs[..., features:] = arms.numpy(force=True)[..., None] == np.arange(flags)
        return inputs
