"""One Adam step on a gradient that is already computed: on the CPU, one kernel for a dozen operations."""

import numpy as np
from torch import Tensor

from bandit_sweep.core.per_lane import PerLane, per_model
from bandit_sweep.models.kernels import adam


def adam_step(
    state: tuple[Tensor, ...],
    slope: Tensor,
    rate: PerLane,
    penalty: PerLane,
    taken: int,
    constants: tuple[float, ...],
) -> None:
    """`state` is (params, first moments, second moments, the penalty's centre), all contiguous float32."""
    models, size = slope.shape
    rates, penalties = (np.ravel(np.asarray(per_model(one, models), np.float64)) for one in (rate, penalty))
    addresses = tuple([tensor.data_ptr() for tensor in (*state, slope)])
    adam.step(addresses, (models, size, state[0].shape[1]), rates, penalties, taken, constants)
