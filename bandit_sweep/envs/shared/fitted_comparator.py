"""The ROFU paper's comparator: the greedy policy of a network fitted by squared error to all the data.

This one has two hidden layers and an output for each arm, and learns every arm's mean reward on every row.
"""

import hashlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from bandit_sweep.data.cache import Writer, cached
from bandit_sweep.envs.shared.pretraining import seeded, train

_RECIPE: dict[str, Any] = {"version": 1, "width": 100, "steps": 3000, "batch_size": 256, "lr": 0.003}
_CHUNK_ROWS = 2**14


def fitted_choices(x: NDArray[np.float32], outcomes: NDArray[Any], arms: int) -> NDArray[np.int16]:
    """The fitted network's arm for each row of `x` [rows, features], given labels or each arm's rewards."""

    def build(writer: Writer) -> dict[str, Any]:
        inputs = torch.from_numpy(x)
        means = outcomes if outcomes.ndim == 2 else outcomes[:, None] == np.arange(arms)
        targets = torch.from_numpy((means - means.mean()) / (means.std() or 1)).float()
        size = inputs[:: len(x) // _CHUNK_ROWS + 1].square().mean().sqrt().clamp(min=1)  # for raw features
        width = _RECIPE["width"]
        with seeded():
            hidden = [nn.Linear(x.shape[1], width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
            network = nn.Sequential(*hidden, nn.Linear(width, arms))

            def loss() -> torch.Tensor:
                batch = torch.randint(len(x), (_RECIPE["batch_size"],))
                return nn.functional.mse_loss(network(inputs[batch] / size), targets[batch])

            train(network, loss, _RECIPE["steps"], _RECIPE["lr"], "Fitting the comparator")
        for chunk in inputs.split(_CHUNK_ROWS):
            writer.append("arms", network(chunk / size).argmax(1).short().numpy())
        return {}

    contents = [[array.shape, hashlib.sha256(array.ravel().data).hexdigest()] for array in (x, outcomes)]
    return cached("fitted", _RECIPE | {"contents": contents, "arms": arms}, build).arrays["arms"]
