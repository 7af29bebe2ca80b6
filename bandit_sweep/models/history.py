"""The rows that each lane has seen, resident on the device."""

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.network import Batch, Bounds, in_order


def with_room(stored: Tensor, index: int) -> Tensor:
    """`stored` [lanes, capacity, ...], doubled if it has no row `index`. Replay can pass its estimate."""
    return stored if index < stored.shape[1] else torch.cat([stored, torch.zeros_like(stored)], 1)


class History(Stateful):
    def __init__(self, problem: Problem, lanes: Lanes, limit: int | None = None) -> None:
        """With a `limit`, a new row takes the place of the oldest once there are that many."""
        capacity = limit or problem.rounds
        self.x = lanes.zeros(capacity, *problem.shape)
        self.arms = lanes.zeros(capacity, dtype=torch.long)
        self.rewards = lanes.zeros(capacity)
        self.lowest, self.highest = lanes.zeros(1) + torch.inf, lanes.zeros(1) - torch.inf  # of all rewards
        self.limit = limit
        self.added = 0

    @property
    def count(self) -> int:
        return min(self.added, self.limit) if self.limit else self.added

    @property
    def next_slot(self) -> int:
        return self.added % self.limit if self.limit else self.added

    def add(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        slot = self.next_slot
        self.x, self.arms, self.rewards = (with_room(old, slot) for old in (self.x, self.arms, self.rewards))
        for stored, new in (self.x, x), (self.arms, arm), (self.rewards, reward):
            stored[:, slot : slot + 1] = new
        self.lowest.clamp_(max=reward)
        self.highest.clamp_(min=reward)
        self.added += 1

    def batch(self, rows: Tensor, bounds: Bounds | None = None) -> Batch:
        """`rows` [lanes, size], with their rewards as targets."""
        return Batch(self.x, rows, self.arms.gather(1, rows), self.rewards.gather(1, rows), bounds=bounds)

    def everything(self) -> Batch:
        return in_order(self.x, self.arms[:, : self.count])._replace(targets=self.rewards[:, : self.count])
