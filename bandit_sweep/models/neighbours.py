"""What each arm paid in the stored rows that are nearest to a context.

    d = sum_j relevance_j (x_j - row_j)^2 + FLOOR * the mean of that over the rows
    weight = (the least d / d)^POWER,  or 0 where d is over REACH times the least

So the nearest row counts as one, whatever the units and however dense the rows, and so does each copy of it.
"""

import torch
from torch import Tensor

from bandit_sweep.models.history import History
from bandit_sweep.models.mlp import MLPNetwork

POWER, REACH, FLOOR, TINY = 6, 3.0, 1e-3, 1e-9
_MOST_ROWS, _MOST_VALUES = 4096, 2**19  # so a search takes bounded time


def searched_rows(features: int) -> int:
    return max(1, min(_MOST_ROWS, _MOST_VALUES // features))


def latest_rows(history: History) -> slice:
    return slice(max(history.count - searched_rows(history.x.shape[2:].numel()), 0), history.count)


def relevance(network: MLPNetwork, params: Tensor) -> Tensor:
    """The sum of each feature's squared weights in the first layer, [lanes, features]."""
    first = network.layers[0]
    rows = first.inputs + network.model.bias
    weights = params[:, : first.blocks * rows * first.units].unflatten(1, (first.blocks, rows, first.units))
    return weights[:, :, : first.inputs].square().sum((1, 3))


def nearby(history: History, x: Tensor, relevance: Tensor, arms: int) -> Tensor:
    """For x [lanes, events, features], each arm's sum of weights and of weighted rewards.

    The result is [2, lanes, events, arms].
    """
    rows, scales = latest_rows(history), relevance.sqrt()[:, None]
    sums = x.new_zeros(2, *x.shape[:2], arms, dtype=torch.float64)
    if not history.count:
        return sums
    stored = history.x[:, rows].flatten(2) * scales
    d = torch.cdist(x * scales, stored, compute_mode="donot_use_mm_for_euclid_dist").square_()
    d += FLOOR * d.mean(2, keepdim=True) + TINY
    nearness = d.amin(2, keepdim=True) / d
    weights = (nearness**POWER * (nearness > 1 / REACH)).double()
    played = (history.arms[:, rows, None] == torch.arange(arms, device=x.device)).double()
    return torch.stack([weights @ played, weights @ (played * history.rewards[:, rows, None])])
