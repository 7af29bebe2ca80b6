"""Boosted trees whose leaves keep statistics. They are kept as plain tensors.

A row's contribution to a tree is `lr` times what the base and the earlier trees, as they were grown, leave of
its reward. A leaf keeps the count, mean and variance of its rows' contributions, and takes in new rows
without regrowing.

Rows are x [lanes, rows, features] and `arms` [lanes, rows]. The trees' inputs are the features, and then any
flags that name the arm.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.core.state import Stateful
from bandit_sweep.models.kernels import boosting
from bandit_sweep.models.kernels import trees as kernels

_UNGROWN = (0, ~0, ~0)  # sends every row to leaf 0; a split of zeros would send it round for ever


class BoostedTrees(Stateful):
    """An ensemble for each lane, on the CPU."""

    rebuilt = ("rates", "flags")

    def __init__(self, trees: int, leaves: int, rates: list[float], flags: int = 0) -> None:
        """`rates` has each lane's `lr`."""
        self.rates, self.flags = np.array(rates, np.float64), flags
        shape = len(rates), trees, leaves
        self.base = torch.zeros(len(rates), 1, dtype=torch.float64)  # the mean reward when they were grown
        # A split's feature and its two children, of which a negative one is leaf ~child. Split 0 is the root.
        self.links = torch.tensor(_UNGROWN, dtype=torch.int32).repeat(*shape, 1)
        self.thresholds = torch.zeros(shape, dtype=torch.float64)
        self.outputs = torch.zeros(shape, dtype=torch.float64)  # of the leaves, as they were grown
        self.statistics = torch.zeros(*shape, 3, dtype=torch.float64)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        super().load_state_dict({name: tensor.cpu() for name, tensor in state.items()})

    def mean_and_variance(self, x: NDArray[np.float32]) -> NDArray[np.float64]:
        """Of the prediction for each arm that a flag names, [2, lanes, rows, flags or 1]."""
        results = np.zeros((2, *x.shape[:2], self.flags or 1))
        kernels.read(self._arrays(), x, results)
        results[0] += self.base.numpy()[..., None]
        return results

    def add(self, x: NDArray[np.float32], arms: NDArray[np.int64], rewards: NDArray[Any]) -> None:
        kernels.add(self._arrays(), x, arms, np.ascontiguousarray(rewards - self.base.numpy()), self.rates)

    @property
    def is_grown(self) -> bool:
        return bool(self.statistics.any())

    def revise(
        self, x: NDArray[np.float32], arms: NDArray[np.int64], weights: NDArray[Any], rewards: NDArray[Any]
    ) -> None:
        """Boosts the leaves of one lane once more, for the first rows of x, which paid `rewards`.

        The other rows stand in for the old ones, and have the present predictions as their targets.
        """
        new, statistics = slice(len(rewards)), self.statistics[0].numpy()
        residuals, reached = np.zeros(len(weights)), np.empty((len(statistics), len(weights)), np.int64)
        kernels.find_leaves(self._arrays(), x, arms, reached)
        means = np.take_along_axis(statistics[..., kernels.MEAN], reached[:, new], 1)
        residuals[new] = rewards - self.base.numpy()[0] - means.sum(0)
        for leaves, (count, mean, squares) in zip(reached, statistics.transpose(0, 2, 1), strict=True):
            added = np.bincount(leaves[new], weights[new], len(count))
            weight = np.maximum(np.bincount(leaves, weights, len(count)), count + added).clip(min=1)
            steps = self.rates[0] * np.bincount(leaves, weights * residuals, len(count)) / weight
            residuals -= steps[leaves]
            mean += steps
            squares *= 1 + added / count.clip(min=1)  # The leaf's variance stays as it was.
            count += added

    def regrow(self, x: NDArray[np.float32], arms: NDArray[np.int64], rewards: NDArray[Any]) -> None:
        """Start again from these rows, of which there are at least two."""
        links, thresholds, outputs, statistics = self._arrays()
        links[:], thresholds[:], outputs[:], statistics[:] = _UNGROWN, 0, 0, 0
        for lane, own in enumerate(rewards.astype(np.float64)):
            self.base[lane] = base = own.mean()
            if np.isfinite(base):  # Otherwise it reaches the scores, and fails this lane alone.
                bins = _binned(np.hstack([x[lane], arms[lane, :, None] == np.arange(self.flags)]))
                room, bits = _room(bins, leaves=outputs.shape[2]), len(own).bit_length()
                boosting.grow(self._arrays(), lane, self.rates[lane], bins, own - base, bits, room)

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.links.numpy(), self.thresholds.numpy(), self.outputs.numpy(), self.statistics.numpy()


def _binned(x: NDArray[np.float32]) -> boosting.Bins:
    rows, inputs = x.shape
    bins = boosting.Bins(
        edges=np.empty((inputs, boosting.BINS)),
        starts=np.empty(inputs + 1, np.int64),
        usual=np.empty(inputs, np.int64),
        codes=np.empty((inputs, rows), np.uint8),
        places=np.empty(x.size, np.uint32),
        row_ends=np.empty(rows + 1, np.int64),
    )
    ordered = x.T.copy()
    ordered.sort()
    boosting.find_bins(np.ascontiguousarray(x), ordered, bins)
    return bins


def _room(bins: boosting.Bins, leaves: int) -> boosting.Room:
    rows = bins.codes.shape[1]
    leaves, counts = max(min(leaves, rows // boosting.LEAST_ROWS), 1), np.arange(rows + 1)
    return boosting.Room(
        histograms=np.empty((leaves, bins.starts[-1]), np.int64),
        leaves=np.empty((leaves, 8), np.int64),
        gains=np.empty(leaves),
        order=np.empty((2, rows), np.uint32),
        tallies=np.empty(rows, np.int64),
        inverses=1 / np.where(counts < boosting.LEAST_ROWS, np.nan, counts),
    )
