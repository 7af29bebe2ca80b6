"""What a policy keeps in place of the rows that its agent has learnt from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.state import Stateful

_MOST_CORRELATED = 512  # Of more features than this, only the variances are kept.
_STAND_INS, _STAND_IN_CELLS = 4096, 2**22


class WeightedRows(NamedTuple):
    """Some rows of one lane."""

    x: Tensor  # [1, rows, *shape]
    arms: Tensor  # [1, rows]
    weights: Tensor  # [1, rows], float64: how many rounds each one counts for


class RowSummary(Stateful):
    """For one lane: the weight of each arm's rows, and the first two moments of all their contexts."""

    rebuilt = ("_shape",)

    def __init__(self, problem: Problem) -> None:
        features, self._shape = problem.features, problem.shape
        self.weights = torch.zeros(1, problem.regressions, dtype=torch.float64)
        self.sums = self.weights.new_zeros(1, features)
        self.products = self.weights.new_zeros(1, features, features if features <= _MOST_CORRELATED else 1)
        self.is_flag = torch.ones(1, features, dtype=torch.bool)  # whether a feature was always 0 or 1

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def add(self, rows: WeightedRows) -> None:
        x, weights = rows.x[0].flatten(1).double(), rows.weights[0]
        weighted = weights[:, None] * x
        self.weights[0].index_add_(0, rows.arms[0] % self.weights.shape[1], weights)
        self.sums += weighted.sum(0)
        self.products += weighted.T @ x if self._is_full else (weighted * x).sum(0)[:, None]
        self.is_flag &= ((x == 0) | (x == 1)).all(0)

    def fade_to(self, total: float) -> float:
        """Make the rows weigh no more than this together. Returns the share of their weight that is left."""
        share = min(total / max(self.total, 1), 1)
        for part in self.weights, self.sums, self.products:
            part *= share
        return share

    def stand_ins(self, rng: np.random.Generator) -> WeightedRows:
        """Made-up rows, which together weigh as much as the real ones for each arm.

        Their contexts are normal, with the real ones' means and correlations. Of the 0/1 features of one
        category, at most one is 1, and each about as often as it was.
        """
        arms, features, total = self.weights.shape[1], self.sums.shape[1], max(self.total, 1)
        each = max(min(_STAND_INS, _STAND_IN_CELLS // features) // arms, 8)
        mean, products = self.sums[0] / total, self.products[0] / total
        spread = ((products.diagonal() if self._is_full else products[:, 0]) - mean**2).clamp(min=0).sqrt()
        normals = torch.from_numpy(rng.standard_normal((each * arms, features)))
        if self._is_full:
            correlations = (products - mean.outer(mean)) / spread.outer(spread).clamp(min=1e-300)
            varies = spread > 1e-6 * mean.abs()  # Rounding leaves a constant with a little spread.
            correlations = correlations.clamp(-1, 1).where(varies.outer(varies), 0).fill_diagonal_(1)
            variances, axes = torch.linalg.eigh(correlations)
            normals = normals @ (axes * variances.clamp(min=0).sqrt()) @ axes.T
        x = mean + spread * normals
        for flags in self._categories():  # The flags race by exponential clocks, and so does having none.
            shares, rest = mean[flags], (1 - mean[flags].sum()).clamp(min=0)
            clocks = -torch.special.log_ndtr(normals[:, flags]) / shares
            of_none = torch.from_numpy(rng.exponential(size=(len(x), 1))) / rest
            first = clocks.amin(1, keepdim=True).minimum(of_none)
            x[:, flags] = ((clocks <= first) & (shares > 0)).double()
        of_rows = torch.arange(arms).repeat_interleave(each)[None]
        return WeightedRows(x.float().view(1, -1, *self._shape), of_rows, self.weights[0, of_rows] / each)

    def _categories(self) -> list[slice]:
        """The runs of neighbouring 0/1 features of which no row has had two."""
        runs: list[slice] = []
        sums, products = self.sums[0].numpy(), self.products[0].numpy()
        for at in self.is_flag[0].nonzero()[:, 0].tolist():
            last = runs[-1] if runs and runs[-1].stop == at else None
            fits = last and sums[last].sum() + sums[at] <= self.total * (1 + 1e-9)
            if last and fits and not (self._is_full and products[at, last].any()):
                runs[-1] = slice(last.start, at + 1)
            else:
                runs.append(slice(at, at + 1))
        return runs

    @property
    def _is_full(self) -> bool:
        return self.products.shape[2] == self.products.shape[1]
