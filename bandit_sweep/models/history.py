"""The rows that each lane has seen, resident on the device."""

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.network import Batch, in_order

Slot = int | Tensor  # a row's index, from `on_host`


def with_room(stored: Tensor, index: Slot) -> Tensor:
    """`stored` [lanes, capacity, ...], doubled if it has no row `index`. Replay can pass its estimate."""
    if isinstance(index, Tensor) or index < stored.shape[1]:
        return stored
    return torch.cat([stored, torch.zeros_like(stored)], 1)


def write_rows(slot: Slot, *pairs: tuple[Tensor, Tensor]) -> None:
    """For each pair of stored rows [lanes, capacity, ...] and a new one [lanes, 1, ...]."""
    if isinstance(slot, Tensor):
        index = slot.long().view(1)
        for stored, new in pairs:
            stored.index_copy_(1, index, new.to(stored.dtype))
    else:
        for stored, new in pairs:
            stored[:, slot : slot + 1] = new


class History(Stateful):
    def __init__(self, problem: Problem, lanes: Lanes, limit: int | None = None) -> None:
        """With a `limit`, a new row takes the place of the oldest once there are that many."""
        capacity = min(limit or problem.rounds, problem.rounds)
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
        slot = on_host(self._take_slot)
        write_rows(slot, (self.x, x), (self.arms, arm), (self.rewards, reward))
        self.lowest.clamp_(max=reward)
        self.highest.clamp_(min=reward)

    def _take_slot(self) -> int:
        slot = self.next_slot
        if slot == self.arms.shape[1]:
            self._grow()
        self.added += 1
        return slot

    def _grow(self) -> None:
        stored = self.x, self.arms, self.rewards
        self.x, self.arms, self.rewards = (with_room(old, self.next_slot) for old in stored)

    def sample(self, uniforms: Tensor) -> Batch:
        """A row for each of `uniforms` [lanes, size], with replacement. With none stored, a row of zeros."""
        return self.batch((uniforms * on_host(lambda: self.count)).long())

    def one_for_each_row(self, rows: Tensor, values: Tensor) -> Tensor:
        """`values` [lanes, size], but a row that is in several places of `rows` has its last one's."""
        places = torch.arange(rows.shape[1], device=rows.device).expand_as(rows)
        last = torch.empty_like(self.arms).scatter_reduce_(1, rows, places, "amax", include_self=False)
        return values.gather(1, last.gather(1, rows))

    def batch(self, rows: Tensor) -> Batch:
        """`rows` [lanes, size], with their rewards as targets."""
        return Batch(self.x, rows, self.arms.gather(1, rows), self.rewards.gather(1, rows))

    def everything(self) -> Batch:
        return in_order(self.x, self.arms[:, : self.count])._replace(targets=self.rewards[:, : self.count])
