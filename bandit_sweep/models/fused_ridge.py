"""The ridge posterior on the CPU: the same interface, with the work of each round done by Numba kernels."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.grouped import GroupedRows
from bandit_sweep.models.kernels import grouped
from bandit_sweep.models.kernels import ridge as kernels
from bandit_sweep.models.ridge import Ridge

_NO_MASK = np.empty((0, 0, 0), bool)


class FusedRidge(Ridge):
    backend = "kernel"
    rebuilt = ("_scratch",)

    def __init__(self, lanes: Lanes, groups: int, features: int, lam: float | Tensor) -> None:
        super().__init__(lanes, groups, features, lam)
        self._scratch = (np.empty(features + 4, np.int64), np.empty(features + 4), np.empty(features))

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        if contexts.x.dtype != torch.float32:
            return super().mean_and_deviation(contexts)
        x = np.ascontiguousarray(contexts.x.numpy())
        x = x.reshape(*x.shape[:2], -1, self.mean.shape[2])
        mask = _NO_MASK if contexts.mask is None else np.ascontiguousarray(contexts.mask.numpy())
        results = np.empty((2, *x.shape[:2], x.shape[2] if contexts.per_arm else self.groups))
        kernels.mean_and_deviation(self._scratch, self.root.numpy(), self.mean.numpy(), x, mask, results)
        return torch.from_numpy(results[0]), torch.from_numpy(results[1])

    def add(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        kernels.add(
            self._scratch,
            (self.root.numpy(), self.mean.numpy(), self.count.numpy(), self.residual.numpy()),
            np.ascontiguousarray(x.numpy(), np.float64).ravel(),
            np.ascontiguousarray(arm.numpy()),
            np.ascontiguousarray(reward.numpy(), np.float64),
        )

    def grouped(self, x: Tensor, arms: Tensor, rewards: Tensor | None = None) -> GroupedRows:
        return (SortedRows if x.dtype == torch.float32 else GroupedRows)(x, arms, self.groups, rewards)


class SortedRows(GroupedRows):
    def __init__(self, x: Tensor, arms: Tensor, groups: int, rewards: Tensor | None) -> None:
        lanes, count, features = x.shape
        self._rows = np.empty((lanes, count, features + (rewards is not None)))
        self._ends = np.zeros((lanes, groups + 1), np.int64)
        last = np.empty((0, 0)) if rewards is None else np.ascontiguousarray(rewards.numpy(), np.float64)
        arrays = np.ascontiguousarray(x.numpy()), last, np.ascontiguousarray(arms.numpy())
        grouped.sort(*arrays, self._rows, self._ends)
        self.x = torch.from_numpy(self._rows)

    def counts(self) -> Tensor:
        return torch.from_numpy(np.diff(self._ends)).double()

    def forms(self, matrices: Tensor) -> Tensor:
        results = np.empty(self._rows.shape[:2])
        scratch = np.zeros((1 + grouped.CHUNK, self._rows.shape[2]))
        grouped.forms(self._rows, self._ends, np.ascontiguousarray(matrices.numpy()), scratch, results)
        return torch.from_numpy(results)

    def sums(self, values: Tensor) -> Tensor:
        column = values[..., None].numpy()
        return self._products(column, np.ones_like(column)).flatten(1)

    def total_product(self, other: GroupedRows) -> Tensor:
        return self._products(self._rows, other.x.numpy()).sum(1)

    def outer_sums(self, weights: Tensor | None = None) -> Tensor:
        return self._products(
            self._rows if weights is None else (self.x * weights[..., None]).numpy(), self._rows
        )

    def _products(self, left: NDArray[np.float64], right: NDArray[np.float64]) -> Tensor:
        results = np.zeros((len(left), self._ends.shape[1] - 1, left.shape[2], right.shape[2]))
        grouped.products(left, right, self._ends, np.zeros((1 + left.shape[2], right.shape[2])), results)
        return torch.from_numpy(results)
