"""Revises a fitted network for new rows, when the rows that it was fitted to are gone.

Stand-ins for those rows have the network's present predictions as their targets. With th_0 the present
parameters, L-BFGS minimises over both kinds of rows

    sum_i weight_i loss_i  +  lam |th - th_0|^2 / 2

The loss and lam are those of `training`, for as many rows as the weights add up to. Only the new rows pull
away from th_0, so a few of them move it only a little. Minibatch steps would add their own noise at every
update, and the usual penalty would shrink what the new rows say nothing of.
"""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.models.network import Batch, Network
from bandit_sweep.models.training import Training

_ITERATIONS = 30
_FURTHER_LOGISTIC_LAM = 15  # The log loss is steeper than the squared one, and would fit a few rows' noise.


def revise(
    network: Network,
    training: Training,
    params: Tensor,
    batch: Batch,
    weights: Tensor,
    offsets: Tensor | float = 0.0,
) -> None:
    """Changes one lane's `params` in place. `weights`, and any `offsets` to f, are [1, rows]."""
    first_losses = batch.losses(network.values(params, batch).double() + offsets)

    def loss_and_slope(trial: Tensor) -> tuple[Tensor, Tensor]:
        values = network.values(trial, batch)
        f = values.double() + offsets
        slope = network.through(trial, batch, values, weights * batch.errors(f))
        return (weights * (batch.losses(f) - first_losses)).sum(), slope

    minimise(network, training, params, loss_and_slope, weights, batch.logistic)


def minimise(
    network: Network,
    training: Training,
    params: Tensor,
    loss_and_slope: Callable[[Tensor], tuple[Tensor, Tensor]],
    weights: Tensor,
    logistic: bool,
) -> None:
    """Moves `params` towards the least of that loss and the penalty. The loss is 0 where they are now."""
    from scipy.optimize import minimize  # slow to import

    trial, start, rows = params.clone(), network.weights(params).double(), max(float(weights.sum()), 1)
    lam = rows * float(training.penalty(rows)) + (_FURTHER_LOGISTIC_LAM if logistic else 0)

    def objective(flat: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        step = torch.from_numpy(flat).view_as(start)
        network.weights(trial).copy_(start + step)
        loss, slope = loss_and_slope(trial)
        return float(loss + lam / 2 * step.square().sum()), (slope + lam * step).flatten().numpy()

    options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS, "ftol": 1e-6}
    found = minimize(objective, 0 * start.flatten().numpy(), jac=True, method="L-BFGS-B", options=options)
    network.weights(params).copy_(start + torch.from_numpy(found.x).view_as(start))
