"""Adam's rule, with a penalty on the distance from a centre. Everything is float32."""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels import simd
from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, inlined
from bandit_sweep.models.kernels.simd import (
    VECTOR,
    at,
    floats_at,
    load_first,
    multiply_add,
    store_first,
    times,
)

TINY = np.float32(1e-15)  # smaller numbers are flushed: their squares are denormal, and slow on many CPUs


@inlined
def powers_after(constants: tuple[float, ...], steps: int) -> tuple[float, float]:
    """Of the betas. `constants` are the betas and epsilon."""
    return constants[0] ** float(steps), constants[1] ** float(steps)


@inlined
def coefficients(
    constants: tuple[float, ...], powers: tuple[float, float], rate: float, penalty: float
) -> Any:
    """Those of a step. Its `powers` count the step itself."""
    beta1, beta2, epsilon = constants
    return (
        np.float32(penalty),
        np.float32(beta1),
        np.float32(beta2),
        np.float32(1 - beta1),
        np.float32(1 - beta2),
        np.float32(1 / np.sqrt(1 - powers[1])),
        np.float32(epsilon),
        np.float32(rate / (1 - powers[0])),
    )


@inlined
def kept_at(state: tuple[int, ...], offset: int) -> tuple[Pointer, Pointer, Pointer]:
    """One model's first moments, second moments and centre, whose addresses follow the parameters'."""
    first, second, centre = floats_at(state[1]), floats_at(state[2]), floats_at(state[3])
    return at(first, offset), at(second, offset), at(centre, offset)


@inlined
def descend(params: Pointer, slopes: Pointer, kept: Any, i: int, count: int, numbers: Any) -> None:
    """Moves the `count` parameters from i on, which are a vector at most. `numbers` are `coefficients`."""
    penalty, beta1, beta2, gain1, gain2, unbias, epsilon, rate = numbers
    first, second, weights = at(kept[0], i), at(kept[1], i), load_first(at(params, i), count)
    offsets = multiply_add(-1, load_first(at(kept[2], i), count), weights)
    g = simd.flushed(multiply_add(penalty, offsets, load_first(at(slopes, i), count)), TINY)
    mean = multiply_add(beta1, load_first(first, count), times(gain1, g))
    square = multiply_add(times(gain2, g), g, times(beta2, load_first(second, count)))
    scale = multiply_add(unbias, simd.root(square), simd.repeated(epsilon))
    moved = multiply_add(-rate, simd.over(mean, scale), weights)
    store_first(first, count, simd.flushed(mean, TINY))
    store_first(second, count, simd.at_least(square, TINY * TINY))
    store_first(at(params, i), count, simd.flushed(moved, TINY))


@Kernel
def step(
    state: tuple[int, ...],
    shape: tuple[int, int, int],
    rates: Array,
    penalties: Array,
    taken: int,
    constants: tuple[float, ...],
) -> None:
    """One step after `taken` others. `state` is (params, first moments, second moments, centre, gradient).

    `shape` is (models, the parameters that move, the distance from one model's parameters to the next's).
    """
    models, count, stride = shape
    whole, powers = count // VECTOR * VECTOR, powers_after(constants, taken + 1)
    for model in range(models):
        params, slopes = at(floats_at(state[0]), model * stride), at(floats_at(state[4]), model * count)
        rate, penalty = rates[model % len(rates)], penalties[model % len(penalties)]
        kept, numbers = kept_at(state, model * count), coefficients(constants, powers, rate, penalty)
        for i in range(0, whole, VECTOR):
            descend(params, slopes, kept, i, VECTOR, numbers)
        descend(params, slopes, kept, whole, count - whole, numbers)
