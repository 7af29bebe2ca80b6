"""The search of `models/neighbours`. Tensors come as their addresses; see `tensors.py`."""

import numpy as np

from bandit_sweep.models.kernels import simd
from bandit_sweep.models.kernels.compiler import Kernel, Pointer, inlined
from bandit_sweep.models.kernels.simd import (
    VECTOR,
    at,
    doubles_at,
    floats_at,
    integers_at,
    load,
    multiply_add,
)
from bandit_sweep.models.neighbours import FLOOR, POWER, REACH, TINY

_AHEAD = 1024  # numbers that are asked for before they are read


@inlined
def _distances(
    into: Pointer, rows: Pointer, count: int, context: Pointer, weights: Pointer, features: int
) -> None:
    whole = (features - 1) // VECTOR * VECTOR
    left = features - whole
    last_context, last_weights = (
        simd.load_first(at(context, whole), left),
        simd.load_first(at(weights, whole), left),
    )
    for i in range(count):
        row = at(rows, i * features)
        simd.prefetch(at(row, _AHEAD + whole))
        gaps = multiply_add(-1, last_context, simd.load_first(at(row, whole), left))
        sums = multiply_add(multiply_add(last_weights, gaps, simd.zeros_for(row)), gaps, simd.zeros_for(row))
        for j in range(0, whole, VECTOR):
            simd.prefetch(at(row, _AHEAD + j))
            gaps = multiply_add(-1, load(at(context, j)), load(at(row, j)))
            sums = multiply_add(multiply_add(load(at(weights, j)), gaps, simd.zeros_for(row)), gaps, sums)
        into[i] = simd.sum_of(sums)


@Kernel
def nearby(
    shape: tuple[int, ...],
    stored: tuple[int, ...],
    span: tuple[int, ...],
    x: int,
    relevance: int,
    scratch: int,
    sums: int,
) -> None:
    """`shape` is (lanes, events, features, arms), and `stored` is a history's (x, arms, rewards). `span` is
    its capacity, the first row to search, and how many. `scratch` has a float for each of those."""
    (lanes, events, features, arms), (capacity, first, count), distances = shape, span, floats_at(scratch)
    for i in range(2 * lanes * events * arms):
        doubles_at(sums)[i] = 0
    for lane in range(lanes if count else 0):
        start, weights = lane * capacity + first, at(floats_at(relevance), lane * features)
        rows = at(floats_at(stored[0]), start * features)
        played, rewards = at(integers_at(stored[1]), start), at(floats_at(stored[2]), start)
        for event in range(lane * events, (lane + 1) * events):
            _distances(distances, rows, count, at(floats_at(x), event * features), weights, features)
            total, lowest_bits = 0.0, np.int32(2**31 - 1)
            for i in range(count):  # Floats that are not negative are in the order of their bits.
                total += distances[i]
                lowest_bits = min(lowest_bits, np.float32(distances[i]).view(np.int32))
            least, floor = np.int32(lowest_bits).view(np.float32), FLOOR * total / count + TINY
            furthest = REACH * (least + floor) - floor
            near, paid = (
                at(doubles_at(sums), event * arms),
                at(doubles_at(sums), (lanes * events + event) * arms),
            )
            for i in range(count):
                if distances[i] < furthest:
                    weight = ((least + floor) / (distances[i] + floor)) ** POWER
                    near[played[i]] += weight
                    paid[played[i]] += weight * rewards[i]
