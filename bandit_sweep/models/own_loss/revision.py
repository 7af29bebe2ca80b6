"""`models/revision.py` for a loss of the agent's own, which need not be least where f meets the reward.

The stand-ins keep that loss's curvature, but its slope at the present parameters is taken away, so that only
the new rows pull. A square holds their further outputs, of which a made-up reward says nothing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.models.network import Batch
from bandit_sweep.models.own_loss.network import OwnLossNetwork
from bandit_sweep.models.own_loss.rows import Rows
from bandit_sweep.models.revision import minimise
from bandit_sweep.models.training import Training

_SPANS_OF_AGES = 64


def faded(row_weights: Callable[[Rows], Tensor | None], rows: Rows, ages: range) -> Tensor:
    """Each row's mean weight over these ages, as a share of its weight when new.

    A stand-in stands for rows of every age. Young ages, where weights change fastest, have shorter spans.
    """

    def at(age: float) -> Tensor:
        def stored(name: str) -> Tensor:
            return torch.full_like(rows.f, age) if name == "ages" else rows.stored(name)

        weights = row_weights(replace(rows, stored=stored))
        return torch.ones_like(rows.f) if weights is None else weights

    edges = np.unique(np.geomspace(1, len(ages) + 1, _SPANS_OF_AGES).round()) + ages.start - 1
    spans = zip(edges.tolist(), np.diff(edges).tolist(), strict=False)
    total = sum(length * at(first + (length - 1) / 2).double() for first, length in spans)
    return (total / (len(ages) * at(0))).nan_to_num(1, 1)


def revise_by_own_loss(
    network: OwnLossNetwork,
    training: Training,
    params: Tensor,
    batch: Batch,
    weights: tuple[Tensor, Tensor],
    rewind: Callable[[], None],
) -> None:
    """`weights` are those of the batch's stand-ins, and of the new rows after them, each [1, rows].

    `rewind` puts the agent's random streams back, so that the loss is the same function at every call.
    """
    old = weights[0].shape[1]
    anchors: list[tuple[Tensor, Tensor]] = []  # the first value of each of the loss's inputs, and its slope
    firsts: list[Tensor] = []  # the objective at the present parameters, where the search begins

    def objective(rows: Rows) -> Tensor:
        rewind()
        losses = network.losses(rows).double()
        inputs = [rows.outputs, *([rows.hidden] if network.has_features else []), rows.params]
        total = (weights[0] * losses[:, :old]).sum()
        for place, one in enumerate(inputs):
            if place == len(anchors):
                (slope,) = torch.autograd.grad(total, one, retain_graph=True, materialize_grads=True)
                anchors.append((one.detach(), slope))
            total = total - (anchors[place][1] * (one - anchors[place][0])).double().sum()
        drift = (rows.outputs - anchors[0][0])[:, :old, 1:].double().square().sum(2)
        return total + (weights[0] * drift).sum() / 2 + (weights[1] * losses[:, old:]).sum()

    def loss_and_slope(trial: Tensor) -> tuple[Tensor, Tensor]:
        outputs, hidden, _ = pullback = network.pullback(trial, batch)
        loss, slopes = network.slopes(trial, batch, outputs, hidden, objective)
        firsts.extend([] if firsts else [loss])
        return loss - firsts[0], network.whole_gradient(pullback, slopes)

    minimise(network, training, params, loss_and_slope, torch.cat(weights, 1), batch.logistic)
