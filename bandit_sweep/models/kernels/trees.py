"""Walks rows down an ensemble of trees, to read or to update their leaves. `models/trees` has the layout.

A tree's inputs are a row's features, and then a flag for each arm. The flags are never built.
"""

from typing import Any

from bandit_sweep.models.kernels.compiler import Array, Kernel, inlined
from bandit_sweep.models.kernels.simd import address, at

COUNT, MEAN, SQUARES = range(3)  # a leaf's statistics; SQUARES sums the squared deviations from MEAN


@inlined
def leaf_of(state: Any, lane: int, tree: int, x: Array, row: int, arm: int) -> int:
    (_, trees, leaves), (_, rows, features), node = state[1].shape, x.shape, 0
    links = at(address(state[0]), 3 * (lane * trees + tree) * leaves)
    thresholds = at(address(state[1]), (lane * trees + tree) * leaves)
    own = at(address(x), (lane * rows + row) * features)
    while node >= 0:
        j = links[3 * node]
        value = own[j] if j < features else 1.0 * (j - features == arm)
        node = links[3 * node + 1 + (value > thresholds[node])]
    return ~node


@Kernel
def read(state: Any, x: Array, results: Array) -> None:
    """Add to `results` [2, lanes, rows, arms] the means, and their variances, of the leaves x reaches."""
    leaves = state[3]
    for lane in range(x.shape[0]):
        for tree in range(leaves.shape[1]):
            for row in range(x.shape[1]):
                for arm in range(results.shape[3]):
                    leaf = leaf_of(state, lane, tree, x, row, arm)
                    count = leaves[lane, tree, leaf, COUNT]
                    results[0, lane, row, arm] += leaves[lane, tree, leaf, MEAN]
                    if count > 1:
                        variance = leaves[lane, tree, leaf, SQUARES] / (count - 1)
                        results[1, lane, row, arm] += variance / count


@Kernel
def find_leaves(state: Any, x: Array, arms: Array, reached: Array) -> None:
    """Fill `reached` [trees, rows] for the first lane."""
    for tree in range(len(reached)):
        for row in range(x.shape[1]):
            reached[tree, row] = leaf_of(state, 0, tree, x, row, arms[0, row])


@Kernel
def add(state: Any, x: Array, arms: Array, residuals: Array, rates: Array) -> None:
    """Welford's update by each row's contribution to each tree. It uses up `residuals` [lanes, rows]."""
    _, _, outputs, leaves = state
    for lane in range(x.shape[0]):
        for tree in range(leaves.shape[1]):
            for row in range(x.shape[1]):
                leaf = leaf_of(state, lane, tree, x, row, arms[lane, row])
                contribution = rates[lane] * residuals[lane, row]
                gap = contribution - leaves[lane, tree, leaf, MEAN]
                leaves[lane, tree, leaf, COUNT] += 1
                leaves[lane, tree, leaf, MEAN] += gap / leaves[lane, tree, leaf, COUNT]
                leaves[lane, tree, leaf, SQUARES] += gap * (contribution - leaves[lane, tree, leaf, MEAN])
                residuals[lane, row] -= outputs[lane, tree, leaf]
