"""Revises a fitted network for new rows, when the rows that it was fitted to are gone.

Stand-ins for those rows have the network's present predictions as their targets. With N their weight, n that
of the new rows, and th_0 the present parameters, L-BFGS minimises

    sum_i weight_i loss_i  +  lam(N) |th - th_0|^2 / 2  +  (lam(N + n) - lam(N)) |th - centre|^2 / 2

The loss and lam are those of `training`. Only the new rows pull away from th_0, so a few of them move it only
a little. Minibatch steps would add their own noise at every update, however few the rows.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.models.network import Batch
from bandit_sweep.models.training import Trainer

ITERATIONS = 30


def revise(trainer: Trainer, params: Tensor, batch: Batch, weights: Tensor, old: float, new: float) -> None:
    """Changes one lane's `params` in place. `batch` has both kinds of rows, which weigh `old` and `new`."""
    from scipy.optimize import minimize  # slow to import

    network, training, trial = trainer.network, trainer.training, params.clone()
    start, centre = network.weights(params).double(), trainer.centre.double()
    old_lam, lam = (rows * float(training.penalty(max(rows, 1))) for rows in (old, old + new))
    anchor = start.lerp(centre, 1 - old_lam / lam) if lam else start
    first_losses = batch.losses(network.values(params, batch))

    def objective(step: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        moved = start + torch.from_numpy(step).view_as(start)
        network.weights(trial).copy_(moved)
        values = network.values(trial, batch)
        loss = (weights * (batch.losses(values) - first_losses)).sum() + lam / 2 * (
            moved - anchor
        ).square().sum()
        # A batch has no weights, so each row is given the target that makes its error the weighted one.
        errors = weights * batch.errors(values.double())
        size = errors.abs().max().clamp(min=1e-30)
        targets = (values - errors / size).to(values.dtype)
        slope = network.gradient(trial, Batch(batch.x, batch.rows, batch.arms, targets))
        slope = slope * size * values.shape[1] + lam * (moved - anchor)
        return float(loss), slope.flatten().numpy()

    options = {"maxiter": ITERATIONS, "maxfun": 2 * ITERATIONS, "ftol": 1e-6}
    found = minimize(objective, 0 * start.flatten().numpy(), jac=True, method="L-BFGS-B", options=options)
    network.weights(params).copy_(start + torch.from_numpy(found.x).view_as(start))
