"""A ridge regression that forgets (Russac, Vernade and Cappe 2019).

    A = lam I + sum_i g^age_i x_i x_i',  mean = A^-1 sum_i g^age_i r_i x_i

A row's age is the number of rows that came after it, whichever their arm. As lam does not fade with the rows,
no rank-one update gives this, and every group is solved again for each row.
"""

import torch
from torch import Tensor

from bandit_sweep.core.per_lane import PerLane, like
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.grouped import membership
from bandit_sweep.models.ridge import Ridge


class DiscountedSums(Stateful):
    def __init__(self, ridge: Ridge, discount: PerLane) -> None:
        lanes, groups, features = ridge.mean.shape
        self.discount = discount
        self.moments = ridge.mean.new_zeros(lanes, groups, features + 1, features + 1)  # of [x, reward]

    def add(self, ridge: Ridge, x: Tensor, arm: Tensor, reward: Tensor, weight: float = 1.0) -> None:
        """As `ridge.add_weighted`, after all that it holds has faded by one step."""
        played = membership(arm, ridge.groups)  # [lanes, groups, 1]
        row = torch.cat([x.flatten(2).double(), reward[..., None]], 2)  # [lanes, 1, features + 1]
        self.moments.mul_(like(self.moments, self.discount))
        self.moments.addcmul_((played * row)[..., None], row[:, :, None], value=weight)
        ridge.count.mul_(self.discount).add_(played[..., 0])
        ridge.solve(self.moments)
