"""The choice of the best arm, and the history, on the CPU: the same results, each from one kernel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.history import History
from bandit_sweep.models.kernels import rounds as kernels
from bandit_sweep.models.kernels.compiler import as_array, as_mask
from bandit_sweep.models.network import Batch


def best_arms(scores: Tensor, priority: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    doubles = as_array(scores)
    arms, sums = np.empty(doubles.shape[:2], np.int64), np.empty(doubles.shape[:2])
    ranks = as_array(priority)
    if ranks.shape[2] < doubles.shape[2]:  # the kernel would read out of bounds
        raise ValueError(f"{doubles.shape[2]} scores, for at most {ranks.shape[2]} arms")
    kernels.best(doubles, ranks, as_mask(mask), arms, sums)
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
        slot, row = self._take_slot(), as_array(x, np.float32).ravel()
        kernels.add_row(self._arrays, slot, row, as_array(arm, np.int64), as_array(reward))

    def sample(self, uniforms: Tensor) -> Batch:
        draws = as_array(uniforms)
        rows, arms = np.empty(draws.shape, np.int64), np.empty(draws.shape, np.int64)
        targets = np.empty(draws.shape, np.float32)
        kernels.sample_rows(self._arrays[1], self._arrays[2], self.count, draws, (rows, arms, targets))
        wrap = torch.from_numpy
        return Batch(self.x, wrap(rows), wrap(arms), wrap(targets))

    def one_for_each_row(self, rows: Tensor, values: Tensor) -> Tensor:
        given = as_array(values, np.float32)
        results, scratch = np.empty_like(given), np.empty(self.count, np.float32)
        kernels.one_for_each_row(as_array(rows, np.int64), given, scratch, results)
        return torch.from_numpy(results)
