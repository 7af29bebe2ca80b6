"""Sums over rows sorted by group, so that each row meets only its own group's matrix.

Group g of a lane has the rows ends[lane, g] .. ends[lane, g + 1].
"""

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel
from bandit_sweep.models.kernels.simd import address, at, product

CHUNK = 128  # rows that stay in the CPU's cache while every tile of a product passes over them


@Kernel
def sort(x: Array, last: Array, arms: Array, rows: Array, ends: Array) -> None:
    """Copy `x`, and a `last` column unless it is empty, into `rows` by group. `ends` starts as zeros."""
    lanes, count, features = x.shape
    groups = ends.shape[1] - 1
    for lane in range(lanes):
        bounds, own = at(address(ends), lane * (groups + 1)), at(address(arms), lane * count)
        for i in range(count):
            bounds[1 + own[i] * (groups > 1)] += 1
        place = 0
        for group in range(groups):  # each bound starts at its group's first row, and moves to its end
            place, bounds[1 + group] = place + bounds[1 + group], place
        for i in range(count):
            bound = at(bounds, 1 + own[i] * (groups > 1))
            into = at(address(rows), (lane * count + bound[0]) * rows.shape[2])
            source = at(address(x), (lane * count + i) * features)
            bound[0] += 1
            for j in range(features):
                into[j] = source[j]
            if last.size:
                into[features] = address(last)[lane * count + i]


@Kernel
def forms(rows: Array, ends: Array, matrices: Array, scratch: Array, results: Array) -> None:
    """x'Mx of each row. `scratch` is zeros, [1 + CHUNK, features]."""
    lanes, groups, features, _ = matrices.shape
    zeros, images = address(scratch), at(address(scratch), features)
    for lane, group in np.ndindex(lanes, groups):
        matrix = at(address(matrices), (lane * groups + group) * features**2)
        for first in range(ends[lane, group], ends[lane, group + 1], CHUNK):
            count = min(CHUNK, ends[lane, group + 1] - first)
            x = at(address(rows), (lane * rows.shape[1] + first) * features)
            product(images, x, (features, 1), matrix, (count, features, features), zeros, -np.inf)
            for i in range(count):
                total = 0.0
                for j in range(features):
                    total += images[i * features + j] * x[i * features + j]
                results[lane, first + i] = total


@Kernel
def products(left: Array, right: Array, ends: Array, scratch: Array, results: Array) -> None:
    """Add each group's left'right to `results`. `scratch` is zeros, [1 + left's features, right's]."""
    lanes, groups, down, across = results.shape
    zeros, part = address(scratch), at(address(scratch), across)
    for lane, group in np.ndindex(lanes, groups):
        total = at(address(results), (lane * groups + group) * down * across)
        for first in range(ends[lane, group], ends[lane, group + 1], CHUNK):
            count, row = min(CHUNK, ends[lane, group + 1] - first), lane * left.shape[1] + first
            a, b = at(address(left), row * down), at(address(right), row * across)
            product(part, a, (1, down), b, (down, count, across), zeros, -np.inf)
            for i in range(down * across):
                total[i] += part[i]
