"""Linear discriminant analysis of the contexts in which each arm has paid.

A row counts by its reward, as a share. Each arm's paying contexts are taken to be normal, around a centre of
their own and with one covariance for all arms:

    posterior = softmax over the arms of -TEMPERING (x - centre)' covariance^-1 (x - centre) / 2

A regression for one arm has seen only the contexts in which that arm was played, and guesses elsewhere.
The discriminant can tell that a context is more like another arm's, and needs few rows to do so.
"""

import torch
from torch import Tensor

from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.grouped import membership

TEMPERING = 0.5
CENTRE_ROWS = 0.2  # An arm's centre starts at the centre of all, with the weight of so many rows.
SPHERE_ROWS = 3.0  # The covariance starts as a sphere, with the weight of so many rows for each feature.
STALE_SHARE, MOST_STALE = 1 / 32, 64  # It is solved again when that share of the rows, or so many, are new.
_TINY = 1e-12


class Discriminant(Stateful):
    def __init__(self, lanes: Lanes, arms: int, features: int) -> None:
        self.rows = 0  # that have been played, as of the latest solution
        self.payments = lanes.zeros(arms, dtype=torch.float64)  # each arm's sum of shares
        self.sums = lanes.zeros(arms, features, dtype=torch.float64)  # of share * x
        self.products = lanes.zeros(features, features, dtype=torch.float64)  # the sum of share * xx'
        self.variance = lanes.zeros(1, 1, dtype=torch.float64) + 1  # of a feature, on average
        self.slopes, self.intercepts = torch.zeros_like(self.sums), lanes.zeros(1, arms, dtype=torch.float64)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior, [lanes, events, arms], and the `payments`."""
        return self.intercepts.baddbmm(x.flatten(2).double(), self.slopes.mT).softmax(2), self.payments

    def is_due(self, rows: int) -> bool:
        return rows - self.rows >= min(STALE_SHARE * rows, MOST_STALE)

    def refit(self, x: Tensor, arms: Tensor, shares: Tensor, rows: int) -> None:
        """Start again, from these rows alone."""
        for total in self.payments, self.sums, self.products:
            total.zero_()
        variance = x.double().var(1, correction=0, keepdim=True).mean(2, keepdim=True)
        self.variance = variance.where(variance > _TINY, 1.0)
        self.add(x, arms, shares, rows)

    def add(self, x: Tensor, arms: Tensor, shares: Tensor, rows: int) -> None:
        """Take in x [lanes, new rows, features], and solve."""
        x, weights = x.double(), membership(arms, self.payments.shape[1]) * shares[:, None]
        self.rows = rows
        self.payments += weights.sum(2)
        self.sums += weights @ x
        self.products += (x * shares[..., None]).mT @ x

        payments, sphere_rows = self.payments[..., None], SPHERE_ROWS * x.shape[2]
        total = payments.sum(1, keepdim=True)
        overall = self.sums.sum(1, keepdim=True) / (total + _TINY)
        centres = (self.sums + CENTRE_ROWS * overall) / (payments + CENTRE_ROWS)
        scatter = self.products - (self.sums / (payments + _TINY)).mT @ self.sums
        scatter.diagonal(dim1=1, dim2=2).add_(sphere_rows * self.variance[:, 0])
        root = torch.linalg.cholesky_ex(scatter / (total + sphere_rows)).L
        self.slopes = TEMPERING * (centres - overall).mT.cholesky_solve(root).mT.contiguous()
        self.intercepts = (self.slopes * (centres + overall)).sum(2)[:, None] / -2
