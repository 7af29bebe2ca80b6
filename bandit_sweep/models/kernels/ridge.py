"""The ridge posterior's scores and updates. They skip zero features and arms that are not on offer.

Tensors come as their addresses; see `tensors.py`. `shape` is that of the mean: (lanes, groups, features).
"""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Kernel, Pointer, helper, inlined, part_of_kernel
from bandit_sweep.models.kernels.simd import at, doubles_at, flags_at, floats_at, integers_at

Shape = tuple[int, int, int]


def scratch_bytes(features: int) -> int:
    return 3 * 8 * (features + 4)


@inlined
def _parts_of(scratch: int, features: int) -> tuple[Pointer, Pointer, Pointer]:
    """The places and values of x's non-zero entries, and S'x."""
    return (
        integers_at(scratch),
        at(doubles_at(scratch), features + 4),
        at(doubles_at(scratch), 2 * (features + 4)),
    )


@helper
def list_nonzero(x: Pointer, features: int, places: Pointer, values: Pointer) -> int:
    """List x's non-zero entries, padded with zeros to a multiple of four."""
    count = 0
    for i in range(features):
        places[count], values[count] = i, x[i]
        count += x[i] != 0
    while count % 4:
        places[count], values[count] = 0, 0.0
        count += 1
    return count


@part_of_kernel
def project(root: Pointer, mean: Pointer, features: int, listed: Any, spread: Pointer) -> tuple[float, float]:
    """S'x into `spread`; returns x'mean and |S'x|^2."""
    places, values, count = listed
    for j in range(features):
        spread[j] = 0.0
    for k in range(0, count, 4):
        s0, s1 = at(root, places[k] * features), at(root, places[k + 1] * features)
        s2, s3 = at(root, places[k + 2] * features), at(root, places[k + 3] * features)
        x0, x1, x2, x3 = values[k], values[k + 1], values[k + 2], values[k + 3]
        for j in range(features):
            spread[j] += x0 * s0[j] + x1 * s1[j] + x2 * s2[j] + x3 * s3[j]
    prediction, variance = 0.0, 0.0
    for k in range(count):
        prediction += values[k] * mean[places[k]]
    for j in range(features):
        variance += spread[j] * spread[j]
    return prediction, variance


@Kernel
def predict(shape: Shape, weights: int, x: int, arms: int, per_arm: bool, results: int) -> None:
    """For one event a lane. x is float32 [lanes, arms or 1, features]."""
    lanes, groups, features = shape
    for lane in range(lanes):
        for arm in range(arms):
            row = at(floats_at(x), (lane * arms + arm if per_arm else lane) * features)
            own, total = at(doubles_at(weights), (lane * groups + (0 if per_arm else arm)) * features), 0.0
            for j in range(features):
                total += row[j] * own[j]
            doubles_at(results)[lane * arms + arm] = total


@Kernel
def mean_and_deviation(
    shape: Shape,
    scratch: int,
    state: tuple[int, int],
    x: int,
    pools: Shape,
    mask: int,
    results: tuple[int, int],
) -> None:
    """`state` is (root, mean), and `pools` is (events, arms, vectors). x is float32 [lanes, events, vectors,
    features], where vectors is arms or 1. Both `results`, and `mask` unless 0, are [lanes, events, arms]."""
    (lanes, groups, features), (events, arms, vectors), count = shape, pools, 0
    places, values, spread = _parts_of(scratch, features)
    for lane in range(lanes):
        for event in range(lane * events, (lane + 1) * events):
            listed = -1
            for arm in range(arms):
                prediction, variance = 0.0, 0.0
                if not mask or flags_at(mask)[event * arms + arm]:
                    vector = arm if vectors > 1 else 0
                    if vector != listed:
                        row = at(floats_at(x), (event * vectors + vector) * features)
                        listed, count = vector, list_nonzero(row, features, places, values)
                    group = lane * groups + (arm if groups > 1 else 0)
                    factor = at(doubles_at(state[0]), group * features**2)
                    weights = at(doubles_at(state[1]), group * features)
                    prediction, variance = project(factor, weights, features, (places, values, count), spread)
                doubles_at(results[0])[event * arms + arm] = prediction
                doubles_at(results[1])[event * arms + arm] = np.sqrt(variance)


@Kernel
def add(
    shape: Shape, scratch: int, state: tuple[int, ...], x: int, is_double: bool, arms: int, rewards: int
) -> None:
    """Potter's update of `state` = (root, mean, count, residual) by one row a lane."""
    lanes, groups, features = shape
    places, values, spread = _parts_of(scratch, features)
    for lane in range(lanes):
        group = lane * groups + integers_at(arms)[lane] % groups
        factor, weights = (
            at(doubles_at(state[0]), group * features**2),
            at(doubles_at(state[1]), group * features),
        )
        if is_double:
            count = list_nonzero(at(doubles_at(x), lane * features), features, places, values)
        else:
            count = list_nonzero(at(floats_at(x), lane * features), features, places, values)
        prediction, variance = project(factor, weights, features, (places, values, count), spread)
        error, shrink = doubles_at(rewards)[lane] - prediction, 1 / (1 + variance)
        step = shrink / (1 + np.sqrt(shrink))
        for i in range(features):
            row, gain = at(factor, i * features), 0.0
            for j in range(features):
                gain += row[j] * spread[j]
            weights[i] += shrink * error * gain
            for j in range(features):
                row[j] -= step * gain * spread[j]
        doubles_at(state[2])[group] += 1
        doubles_at(state[3])[group] += shrink * error * error
