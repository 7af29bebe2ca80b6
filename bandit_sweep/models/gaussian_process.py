"""Gaussian-process regression that learns from every row in bounded time (Csato and Opper 2002).

As in `ridge`, shared contexts have a regression for each arm and per-arm contexts one for all: a group.
With k the kernel between x and a group's centres,

    mean = k'weights,  variance = 1 - k'C k

A group's first `budget` distinct rows become its centres. Until then C = (G + lam I)^-1, with G their Gram
matrix, and the posterior is exact. A later row is projected on the centres, and what they cannot express of
it counts as further noise. Slots without a centre hold zeros in every matrix, so they need no mask.
"""

from typing import ClassVar, Literal

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import PerLane, like
from bandit_sweep.core.state import Stateful

KernelName = Literal["laplace", "gaussian"]

JITTER = 1e-8  # on the diagonal of G, which close centres would make singular
LEAST_NOVELTY = 1e-5  # a row becomes a centre only if its variance given the centres exceeds this


def _distances(x: Tensor, y: Tensor) -> Tensor:
    """Computed from differences, as a matrix product would not put equal rows at exactly distance 0."""
    return torch.cdist(x.double(), y.double(), compute_mode="donot_use_mm_for_euclid_dist")


def median_distance(x: Tensor) -> Tensor:
    """The median distance between unequal rows of x [lanes, rows, features], as [lanes, 1], or else 1."""
    distances = _distances(x, x).flatten(1).sort().values
    equal = (distances == 0).sum(1, keepdim=True)
    median = distances.gather(1, (equal + distances.shape[1] - 1) // 2)
    return median.where(median > 0, 1.0)


class GaussianProcess(Stateful):
    backend = "torch"
    rebuilt: ClassVar[tuple[str, ...]] = ("kernel",)

    def __init__(
        self, lanes: Lanes, groups: int, features: int, budget: int, kernel: KernelName, lam: PerLane
    ) -> None:
        def zeros(*shape: int) -> Tensor:
            return lanes.zeros(groups, *shape, dtype=torch.float64).flatten(0, 1)

        self.groups, self.kernel = groups, kernel
        self.lam = lanes.zeros(1, dtype=torch.float64) + lam
        self.length = torch.ones_like(self.lam)  # distances are divided by it
        self.centres = zeros(budget, features).float()
        self.weights = zeros(1, budget)
        self.explained = zeros(budget, budget)  # C
        self.whitener = zeros(budget, budget)  # the inverse of G's Cholesky factor
        self.count = zeros(1).long()  # of centres

    def restart(self, length: Tensor) -> None:
        """Forget every row, and take a new length scale, [lanes, 1]."""
        self.length = length
        for part in self._of_groups():
            part.zero_()

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        """Each [lanes, events, arms]."""
        x = contexts.x.flatten(1, 2) if contexts.per_arm else contexts.x.flatten(2)
        k = self._similarities(x.repeat_interleave(self.groups, 0), self.centres)
        mean = (k * self.weights).sum(2)
        deviation = (1 - (k @ self.explained).mul_(k).sum(2)).clamp_(min=0).sqrt_()
        lanes, events = contexts.x.shape[:2]
        if contexts.per_arm:
            return mean.view(lanes, events, -1), deviation.view(lanes, events, -1)
        return mean.view(lanes, -1, events).mT, deviation.view(lanes, -1, events).mT

    def add(self, x: Tensor, arm: Tensor, reward: Tensor, weight: float = 1.0) -> None:
        """One row a lane: x [lanes, 1, *shape], `arm` and `reward` [lanes, 1], with noise lam / weight."""
        x, budget = x.flatten(2).float(), self.centres.shape[1]
        group = self.groups * torch.arange(len(x), device=x.device) + arm[:, 0] % self.groups
        centres, weights, explained, whitener, count = (part[group] for part in self._of_groups())
        k = self._similarities(x, centres)  # [lanes, 1, budget], as are the vectors below
        whitened = k @ whitener.mT
        projection = whitened @ whitener  # G^-1 k
        novelty = 1 + JITTER - whitened.square().sum(2)
        is_next = torch.arange(budget, device=x.device) == count
        new_slot = (is_next & (novelty > LEAST_NOVELTY))[:, None].double()  # one-hot, or zero
        is_centre = new_slot.sum(2, keepdim=True)

        known = k @ explained
        residual = reward - (k * weights).sum(2)
        variance = (1 - (known * k).sum(2)).clamp_(min=0) + self.lam / weight
        direction = new_slot + (1 - is_centre) * projection - known
        self.weights.index_add_(0, group, direction * (residual / variance)[..., None])
        explained.baddbmm_(direction.mT, direction / variance[..., None])
        self.explained.index_copy_(0, group, explained)

        # Where the row is no new centre, these add zeros.
        slot = group * budget + count[:, 0].clamp(max=budget - 1)
        factor_row = (new_slot - projection) * novelty.clamp(min=LEAST_NOVELTY).rsqrt()[..., None]
        self.whitener.flatten(0, 1).index_add_(0, slot, (is_centre * factor_row)[:, 0])
        self.centres.flatten(0, 1).index_add_(0, slot, (is_centre.float() * x)[:, 0])
        self.count.index_add_(0, group, is_centre[:, 0].long())

    def _of_groups(self) -> tuple[Tensor, ...]:
        """What it has learned, each [lanes * groups, ...]."""
        return self.centres, self.weights, self.explained, self.whitener, self.count

    def _similarities(self, x: Tensor, centres: Tensor) -> Tensor:
        """The kernel between x [groups, rows, features] and the centres, [groups, rows, budget]."""
        distances = _distances(x.float(), centres)
        distances /= like(distances, self.length)
        return (-distances if self.kernel == "laplace" else -distances.square() / 2).exp_()
