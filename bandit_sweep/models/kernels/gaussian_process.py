"""The scores and updates of `models/gaussian_process`. They skip empty slots and arms not on offer."""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, part_of_kernel
from bandit_sweep.models.kernels.simd import address, at


@part_of_kernel
def row_of(array: Array, group: int, row: int) -> Pointer:
    return at(address(array), (group * array.shape[1] + row) * array.shape[2])


@part_of_kernel
def dot(left: Pointer, right: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@part_of_kernel
def add_multiple(total: Pointer, scale: float, term: Pointer, size: int) -> None:
    for i in range(size):
        total[i] += scale * term[i]


@part_of_kernel
def similarities(state: Any, group: int, x: Pointer, length: float, laplace: bool, k: Pointer) -> None:
    centres, counts = state[0], state[4]
    for slot in range(counts[group, 0]):
        centre, squared = row_of(centres, group, slot), 0.0
        for i in range(centres.shape[2]):
            gap = np.float64(x[i]) - np.float64(centre[i])
            squared += gap * gap
        k[slot] = np.exp(-np.sqrt(squared) / length if laplace else -squared / (2 * length * length))


@Kernel
def mean_and_deviation(
    state: Any, lengths: Array, laplace: bool, scratch: Array, x: Array, mask: Array, results: Array
) -> None:
    """x is [lanes, events, arms or 1, features]; `results` [2, lanes, events, arms]; `mask` may be empty."""
    _, weights, explained, _, counts = state
    lanes, events, vectors, features = x.shape
    groups, k = len(counts) // lanes, address(scratch)
    for lane in range(lanes):
        for arm in range(results.shape[3]):
            group = lane * groups + arm % groups
            for event in range(events):
                if mask.size and not mask[lane, event, arm]:
                    continue
                row = at(address(x), ((lane * events + event) * vectors + arm % vectors) * features)
                similarities(state, group, row, lengths[lane, 0], laplace, k)
                variance = 1.0
                for i in range(counts[group, 0]):  # C is symmetric, so half of it is read
                    line = row_of(explained, group, i)
                    variance -= k[i] * (2 * dot(line, k, i) + line[i] * k[i])
                results[0, lane, event, arm] = dot(row_of(weights, group, 0), k, counts[group, 0])
                results[1, lane, event, arm] = np.sqrt(max(variance, 0.0))


@Kernel
def add(
    state: Any,
    lengths: Array,
    laplace: bool,
    scratch: Array,
    rows: Any,
    lams: Array,
    jitter: float,
    least_novelty: float,
) -> None:
    """`rows` = (x [lanes, features], arms and rewards [lanes, 1])."""
    centres, weights, explained, whitener, counts = state
    (x, arms, rewards), budget = rows, centres.shape[1]
    k, projection, direction = (
        address(scratch),
        at(address(scratch), budget),
        at(address(scratch), 2 * budget),
    )
    groups = len(counts) // len(x)
    for lane in range(len(x)):
        group = lane * groups + arms[lane, 0] % groups
        count = counts[group, 0]
        similarities(state, group, at(address(x), lane * x.shape[1]), lengths[lane, 0], laplace, k)
        novelty = 1 + jitter
        for i in range(count):
            line = row_of(whitener, group, i)
            whitened = dot(line, k, i + 1)
            novelty -= whitened * whitened
            projection[i] = 0.0
            add_multiple(projection, whitened, line, i + 1)
            direction[i] = -dot(row_of(explained, group, i), k, count)
        surprise = rewards[lane, 0] - dot(row_of(weights, group, 0), k, count)
        spread = max(1 + dot(direction, k, count), 0.0) + lams[lane, 0]

        if count < budget and novelty > least_novelty:
            for i in range(x.shape[1]):
                centres[group, count, i] = x[lane, i]
            add_multiple(row_of(whitener, group, count), -1 / np.sqrt(novelty), projection, count)
            whitener[group, count, count] = 1 / np.sqrt(novelty)
            direction[count] = 1.0
            count += 1
            counts[group, 0] = count
        else:
            add_multiple(direction, 1.0, projection, count)
        add_multiple(row_of(weights, group, 0), surprise / spread, direction, count)
        for i in range(count):
            add_multiple(row_of(explained, group, i), direction[i] / spread, direction, count)
