"""The ridge posterior's scores and updates. They skip zero features and arms that are not on offer."""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper, part_of_kernel
from bandit_sweep.models.kernels.simd import address, at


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
def mean_and_deviation(scratch: Any, root: Array, mean: Array, x: Array, mask: Array, results: Array) -> None:
    """x is [lanes, events, arms or 1, features]; `results` [2, lanes, events, arms]; `mask` may be empty."""
    places, values, spread = address(scratch[0]), address(scratch[1]), address(scratch[2])
    _, lanes, events, arms = results.shape
    _, groups, features = mean.shape
    vectors, count = x.shape[2], 0
    for lane in range(lanes):
        for event in range(events):
            listed = -1
            for arm in range(arms):
                prediction, variance = 0.0, 0.0
                if mask.size == 0 or mask[lane, event, arm]:
                    vector = arm if vectors > 1 else 0
                    if vector != listed:
                        row = at(address(x), ((lane * events + event) * vectors + vector) * features)
                        listed, count = vector, list_nonzero(row, features, places, values)
                    group = lane * groups + (arm if groups > 1 else 0)
                    factor, weights = (
                        at(address(root), group * features**2),
                        at(address(mean), group * features),
                    )
                    prediction, variance = project(factor, weights, features, (places, values, count), spread)
                results[0, lane, event, arm] = prediction
                results[1, lane, event, arm] = np.sqrt(variance)


@Kernel
def add(scratch: Any, state: Any, x: Array, arms: Array, rewards: Array) -> None:
    """Potter's update of `state` = (root, mean, count, residual) by one row a lane."""
    places, values, spread = address(scratch[0]), address(scratch[1]), address(scratch[2])
    root, mean, counts, residual = state
    lanes, groups, features = mean.shape
    for lane in range(lanes):
        group = arms[lane, 0] % groups
        factor = at(address(root), (lane * groups + group) * features**2)
        weights = at(address(mean), (lane * groups + group) * features)
        count = list_nonzero(at(address(x), lane * features), features, places, values)
        prediction, variance = project(factor, weights, features, (places, values, count), spread)
        error, shrink = rewards[lane, 0] - prediction, 1 / (1 + variance)
        step = shrink / (1 + np.sqrt(shrink))
        for i in range(features):
            row, gain = at(factor, i * features), 0.0
            for j in range(features):
                gain += row[j] * spread[j]
            weights[i] += shrink * error * gain
            for j in range(features):
                row[j] -= step * gain * spread[j]
        counts[lane, group] += 1
        residual[lane, group] += shrink * error * error
