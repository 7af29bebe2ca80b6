"""The rows that each lane has seen, resident on the device."""

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import State, Stateful
from bandit_sweep.models.network import Batch, in_order

MOST_SAVED_ROWS = 10_000  # With `keep_rows`, a policy keeps the latest of the rows.

Slot = int | Tensor  # a row's index, from `on_host`


def _doubled(stored: Tensor) -> Tensor:
    """Replay can pass its estimate of the rounds, and a policy goes on learning."""
    return torch.cat([stored, torch.zeros_like(stored)], 1)


def _write_row(stored: Tensor, slot: Slot, new: Tensor) -> None:
    """`stored` is [lanes, capacity, ...], and `new` is [lanes, 1, ...]."""
    if isinstance(slot, Tensor):
        stored.index_copy_(1, slot.long().view(1), new.to(stored.dtype))
    else:
        stored[:, slot : slot + 1] = new


class History(Stateful):
    of_rows = ("x", "arms", "rewards", "added")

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
        for stored, new in (self.x, x), (self.arms, arm), (self.rewards, reward):
            _write_row(stored, slot, new)
        self.lowest.clamp_(max=reward)
        self.highest.clamp_(min=reward)

    def note_range(self, rewards: Tensor) -> None:
        self.lowest.copy_(rewards.amin(1, keepdim=True))
        self.highest.copy_(rewards.amax(1, keepdim=True))

    def add_alongside(self, stored: Tensor, new: Tensor) -> Tensor:
        """`stored` [lanes, capacity, ...], with `new` in the slot that the next row will take."""
        stored = stored if self.next_slot < stored.shape[1] else _doubled(stored)
        _write_row(stored, on_host(lambda: self.next_slot), new)
        return stored

    def next_row(self) -> Tensor:
        """How many rows have been added, as a tensor [1, 1]."""
        return (self.arms.new_zeros(1, 1) + on_host(lambda: self.added)).long()

    def _take_slot(self) -> int:
        slot = self.next_slot
        if slot == self.arms.shape[1]:
            self._grow()
        self.added += 1
        return slot

    def _grow(self) -> None:
        self.x, self.arms, self.rewards = map(_doubled, (self.x, self.arms, self.rewards))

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

    def latest(self, rows: int) -> Batch:
        """So many of the newest rows, or all that are stored."""
        slots = torch.arange(self.added - min(rows, self.count), self.added, device=self.arms.device)
        return self.batch((slots % self.arms.shape[1]).expand(len(self.arms), -1))

    def everything(self) -> Batch:
        return in_order(self.x, self.arms[:, : self.count])._replace(targets=self.rewards[:, : self.count])

    @property
    def saved_rows(self) -> slice | None:
        """The rows that a policy keeps. None, for a history with a limit of its own, is all its slots."""
        return None if self.limit else slice(max(self.added - MOST_SAVED_ROWS, 0), self.added)

    def lane_state(self, lane: int, lanes: int) -> State:
        state = super().lane_state(lane, lanes)
        if rows := self.saved_rows:
            state |= {name: state[name][:, rows] for name in ("x", "arms", "rewards")}
            state["added"] = rows.stop - rows.start
        return state
