"""Settings in which the lanes of a pack may differ.

Such a setting is a plain number where all lanes agree, and otherwise a float64 tensor [lanes, 1]. A number
from `on_host` may also be a scalar tensor. Arithmetic among settings works on all three. Where one meets
data, these functions round it just as torch would the number.

A user's class gets a `LaneValue` in the tensor's place.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from bandit_sweep.core.lane_value import LaneValue

PerLane = float | Tensor


def per_lane(values: Sequence[float], device: torch.device) -> PerLane:
    if len(set(values)) == 1:
        return values[0]
    return torch.tensor(values, dtype=torch.float64, device=device)[:, None]


def each_lane(value: PerLane, lanes: int) -> list[float]:
    """This waits for a GPU, so it is for `start`."""
    if type(value) is LaneValue:
        return list(value.numbers)
    return value.flatten().tolist() if isinstance(value, Tensor) else [value] * lanes


def per_model(value: PerLane, models: int) -> PerLane:
    """Each lane's value for each of its models, which lie side by side."""
    if isinstance(value, Tensor) and value.ndim and value.shape[0] != models:
        return value.repeat_interleave(models // len(value), 0)
    return value


def like(data: Tensor, value: PerLane) -> PerLane:
    """`value`, ready to be combined with `data` [lanes or models, ...]."""
    if not isinstance(value, Tensor):
        return value
    if type(value) is LaneValue:
        return value.beside(data, of_models=True)
    value = cast(Tensor, per_model(value, data.shape[0])).to(data.dtype)
    return value if data.ndim == 2 or not value.ndim else value.view(-1, *[1] * (data.ndim - 1))


def add_scaled(total: Tensor, scale: PerLane, term: Tensor) -> Tensor:
    """total += scale * term, in place."""
    if not isinstance(scale, Tensor):
        return total.add_(term, alpha=scale)
    finer = term if term.dtype == torch.float64 else total
    return total.addcmul_(term, cast(Tensor, like(finer, scale)))
