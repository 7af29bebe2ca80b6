"""The choice of the best arm, and the history, on the CPU: the same results, each from one kernel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.history import History
from bandit_sweep.models.kernels import rounds as kernels
from bandit_sweep.models.network import Batch

_NO_MASK = np.empty((0, 0, 0), bool)


def best_arms(scores: Tensor, priority: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    doubles = np.ascontiguousarray(scores.numpy(), np.float64)
    arms, sums = np.empty(doubles.shape[:2], np.int64), np.empty(doubles.shape[:2])
    offered = _NO_MASK if mask is None else np.ascontiguousarray(mask.numpy())
    ranks = np.ascontiguousarray(priority.numpy())
    if ranks.shape[2] < doubles.shape[2]:  # the kernel would read out of bounds
        raise ValueError(f"{doubles.shape[2]} scores, for at most {ranks.shape[2]} arms")
    kernels.best(doubles, ranks, offered, arms, sums)
    return torch.from_numpy(arms), torch.from_numpy(sums)


class FusedHistory(History):
    """It stores rows in float32."""

    rebuilt = ("_arrays",)

    def __init__(self, problem: Problem, lanes: Lanes, limit: int | None = None) -> None:
        super().__init__(problem, lanes, limit)
        self._view()

    def _view(self) -> None:
        tensors = self.x.flatten(2), self.arms, self.rewards, self.lowest, self.highest
        self._arrays = tuple(tensor.numpy() for tensor in tensors)

    def _grow(self) -> None:
        super()._grow()
        self._view()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._view()

    def add(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        slot = self._take_slot()
        kernels.add_row(
            self._arrays,
            slot,
            np.ascontiguousarray(x.numpy(), np.float32).ravel(),
            np.ascontiguousarray(arm.numpy()),
            np.ascontiguousarray(reward.numpy(), np.float64),
        )

    def sample(self, uniforms: Tensor) -> Batch:
        draws = np.ascontiguousarray(uniforms.numpy())
        rows, arms = np.empty(draws.shape, np.int64), np.empty(draws.shape, np.int64)
        targets = np.empty(draws.shape, np.float32)
        kernels.sample_rows(self._arrays[1], self._arrays[2], self.count, draws, (rows, arms, targets))
        wrap = torch.from_numpy
        return Batch(self.x, wrap(rows), wrap(arms), wrap(targets))

    def one_for_each_row(self, rows: Tensor, values: Tensor) -> Tensor:
        given = np.ascontiguousarray(values.numpy(), np.float32)
        results, scratch = np.empty_like(given), np.empty(self.count, np.float32)
        kernels.one_for_each_row(np.ascontiguousarray(rows.numpy()), given, scratch, results)
        return torch.from_numpy(results)
