"""The comparator of `fitted_regret`: the greedy policy of a network that is shown every arm's mean reward.

The ROFU paper fits its network to all the data. On a wide table such a one learns the rows by heart, and no
learner could come near it. So here a row's arm comes from a network that never saw that row. Each fold has a
network of two hidden layers, which keeps the parameters that did best on the next fold and fits the rest.
"""

import hashlib
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.envs.shared.pretraining import seeded, train

_RECIPE: dict[str, Any] = {
    "version": 2,
    "folds": 6,
    "width": 100,
    "steps": 3000,
    "batch_size": 128,
    "lr": 0.003,
}
_CHUNK_ROWS, _CHECKED_ROWS = 2**14, 2**11


class _Networks(nn.Module):
    """One for each fold, side by side."""

    def __init__(self, folds: int, sizes: list[int]) -> None:
        super().__init__()
        shapes = [(rows + 1, columns) for rows, columns in pairwise(sizes)]
        self.layers = nn.ParameterList(
            (2 * torch.rand(folds, *shape) - 1) / shape[0] ** 0.5 for shape in shapes
        )

    def forward(self, x: Tensor) -> Tensor:
        """For x [folds, rows, features]. A layer's last row is its bias."""
        for depth, layer in enumerate(self.layers):
            x = torch.baddbmm(layer[:, -1:], x.relu() if depth else x, layer[:, :-1])
        return x


def fitted_choices(
    x: NDArray[np.float32], outcomes: NDArray[Any], arms: int, offered: NDArray[np.bool_] | None = None
) -> NDArray[np.int16]:
    """The arm for each row of `x` [rows, features], given labels or each arm's rewards."""

    def build(writer: Writer) -> dict[str, Any]:
        means = outcomes if outcomes.ndim == 2 else outcomes[:, None] == np.arange(arms)
        targets = torch.from_numpy((means - means.mean()) / (means.std() or 1)).float()
        known = torch.ones_like(targets, dtype=torch.bool) if offered is None else torch.tensor(offered)
        with seeded():
            writer.append("arms", _held_out_choices(torch.from_numpy(x), targets, known).short().numpy())
        return {}

    arrays = (array for array in (x, outcomes, offered) if array is not None)
    contents = [[array.shape, hashlib.sha256(array.ravel().data).hexdigest()] for array in arrays]
    return cached("fitted", _RECIPE | {"contents": contents, "arms": arms}, build).arrays["arms"]


def _held_out_choices(x: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    folds, width = _RECIPE["folds"], _RECIPE["width"]
    size = x[:: len(x) // _CHUNK_ROWS + 1].square().mean().sqrt().clamp(min=1)  # for raw features
    rows = torch.randperm(len(x))[torch.arange(-(-len(x) // folds) * folds) % len(x)].view(folds, -1)
    checked = rows.roll(-1, 0)[:, :_CHECKED_ROWS]
    fitted = torch.cat([rows.roll(-shift, 0) for shift in range(2, folds)], 1)
    networks = _Networks(folds, [x.shape[1], width, width, targets.shape[1]])
    best, least = [layer.detach().clone() for layer in networks.layers], torch.full((folds,), torch.inf)
    steps = iter(range(_RECIPE["steps"]))

    def errors(batch: Tensor) -> Tensor:
        return ((networks(x[batch] / size) - targets[batch]).square() * known[batch]).mean((1, 2))

    @torch.no_grad()
    def keep_the_best() -> None:
        now = errors(checked)
        for kept, layer in zip(best, networks.layers, strict=True):
            kept[now < least] = layer[now < least]
        least.clamp_(max=now)

    def loss() -> Tensor:
        if next(steps) % 25 == 0:
            keep_the_best()
        return errors(fitted[:, torch.randint(fitted.shape[1], (_RECIPE["batch_size"],))]).sum()

    train(networks, loss, _RECIPE["steps"], _RECIPE["lr"], "Fitting the comparator")
    keep_the_best()
    for layer, kept in zip(networks.layers, best, strict=True):
        layer.copy_(kept)
    choices = torch.zeros(len(x), dtype=torch.long)
    for chunk in rows.split(_CHUNK_ROWS // folds, 1):
        choices[chunk] = networks(x[chunk] / size).masked_fill(~known[chunk], -torch.inf).argmax(2)
    return choices
