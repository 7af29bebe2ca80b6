"""One Adam step on a gradient that is already computed: on the CPU, one kernel for a dozen operations."""

import numpy as np
from torch import Tensor

from bandit_sweep.core.per_lane import PerLane, per_model
from bandit_sweep.models.kernels.compiler import Array, Kernel
from bandit_sweep.models.kernels.simd import at, floats_at

TINY, ZERO = np.float32(1e-15), np.float32(0)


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
    rates, penalties = (
        np.ravel(per_model(value, models)) if isinstance(value, Tensor) else np.array([value], np.float64)
        for value in (rate, penalty)
    )
    addresses = tuple([tensor.data_ptr() for tensor in (*state, slope)])
    _step(addresses, (models, size, state[0].shape[1]), rates, penalties, taken, constants)


@Kernel
def _step(
    state: tuple[int, ...],
    shape: tuple[int, int, int],
    rates: Array,
    penalties: Array,
    taken: int,
    constants: tuple[float, ...],
) -> None:
    models, count, stride = shape
    beta1, beta2, epsilon = np.float32(constants[0]), np.float32(constants[1]), np.float32(constants[2])
    gain1, gain2 = np.float32(1 - constants[0]), np.float32(1 - constants[1])
    for model in range(models):
        params, first = at(floats_at(state[0]), model * stride), at(floats_at(state[1]), model * count)
        second, centre = at(floats_at(state[2]), model * count), at(floats_at(state[3]), model * count)
        slopes = at(floats_at(state[4]), model * count)
        penalty = np.float32(penalties[model % len(penalties)])
        rate = np.float32(rates[model % len(rates)] / (1 - constants[0] ** float(taken + 1)))
        unbias = np.float32((1 - constants[1] ** float(taken + 1)) ** -0.5)
        for i in range(count):
            g = slopes[i] + penalty * (params[i] - centre[i])
            g = ZERO if abs(g) < TINY else g
            mean = beta1 * first[i] + gain1 * g
            square = beta2 * second[i] + gain2 * g * g
            moved = params[i] - rate * mean / (np.sqrt(square) * unbias + epsilon)
            first[i] = ZERO if abs(mean) < TINY else mean
            second[i] = TINY * TINY if square < TINY * TINY else square
            params[i] = ZERO if abs(moved) < TINY else moved
