"""The base of the agents that fit on stored rows, and how they go on learning in a policy.

A policy has few of those rows or none, and a fit on them would forget the others. So it keeps a summary of
them all. Each batch of new rows is learnt beside stand-ins for the old ones, which hold the model in place.
"""

import zlib
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import torch
from torch import Tensor

from bandit_sweep.core.lanes import generator
from bandit_sweep.core.state import Names, State, require_keys
from bandit_sweep.models.history import History
from bandit_sweep.models.row_summary import RowSummary, WeightedRows
from bandit_sweep.toolkit.bulk import BulkAgent


class RehearsingAgent(BulkAgent):
    history: History
    summary: RowSummary | None = None  # Only the agent of a policy has one.
    _stand_ins: WeightedRows | None = None

    rebuilt: ClassVar[Names] = ("_new_rows", "_stand_ins")

    def restore(self, state: State) -> None:
        """A run's `export` has no summary yet, so its latest rows are summarised, as a sample of all."""
        vars(self).pop("summary", None)
        super().restore(state)
        history, summary = self.history, RowSummary(self.problem)
        if "summary" in state or not history.count:
            require_keys(state, ["summary"] if self.round else [])
            summary.load_state_dict(summary.checked_state(state.get("summary") or summary.state_dict()))
        else:
            arms = history.arms[:, : history.count]
            weights = torch.full(arms.shape, self.round / history.count, dtype=torch.float64)
            summary.add(WeightedRows(history.x[:, : history.count], arms, weights))
        self.summary = summary

    def stand_ins(self) -> WeightedRows:
        """The same ones until the next batch, and then others, so that no gap among them lasts."""
        assert self.summary
        if self._stand_ins is None:
            rng = generator(self.lanes.seeds[0], "stand-ins", zlib.crc32(self.summary.sums.numpy().tobytes()))
            self._stand_ins = self.summary.stand_ins(rng)
        return self._stand_ins

    def put_off(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        """Keep a row until its batch ends."""
        self._new_rows.append((x.clone(), arm, torch.full_like(reward, self.event_weight), reward))

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Around a policy's batch of updates."""
        assert self.summary
        self._new_rows: list[tuple[Tensor, ...]] = []
        yield
        if not self._new_rows:
            return
        *rows, rewards = (torch.cat(parts, 1) for parts in zip(*self._new_rows, strict=True))
        self._new_rows, new = [], WeightedRows(*rows)
        if self.history.limit:  # A window asks to forget.
            old, share = self.stand_ins(), self.summary.fade_to(max(self.history.limit - len(rewards[0]), 1))
            self._stand_ins = old._replace(weights=old.weights * share)
        self.revise(new, rewards)
        self.summary.add(new)
        self._stand_ins = None

    @abstractmethod
    def revise(self, new: WeightedRows, rewards: Tensor) -> None:
        """Learn these rows, and hold the predictions for the `stand_ins` in place."""
