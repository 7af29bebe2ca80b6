"""Walks rows down an ensemble of trees, to read or to update their leaves. `models/trees` has the layout."""

from typing import Any

from bandit_sweep.models.kernels.compiler import Array, Kernel, inlined

COUNT, MEAN, SQUARES = range(3)  # a leaf's statistics; SQUARES sums the squared deviations from MEAN


@inlined
def leaf_of(links: Array, thresholds: Array, lane: int, tree: int, x: Array, row: int) -> int:
    node = 0
    while node >= 0:
        above = x[lane, row, links[lane, tree, node, 0]] > thresholds[lane, tree, node]
        node = links[lane, tree, node, 1 + above]
    return ~node


@Kernel
def read(state: Any, x: Array, results: Array) -> None:
    """Add to `results` the means, and their variances, of the leaves reached by x [lanes, rows, inputs]."""
    links, thresholds, _, leaves = state
    for lane in range(x.shape[0]):
        for tree in range(links.shape[1]):
            for row in range(x.shape[1]):
                leaf = leaf_of(links, thresholds, lane, tree, x, row)
                count = leaves[lane, tree, leaf, COUNT]
                results[0, lane, row] += leaves[lane, tree, leaf, MEAN]
                if count > 1:  # among many sparse features, LightGBM now and then misses its least leaf size
                    results[1, lane, row] += leaves[lane, tree, leaf, SQUARES] / (count * (count - 1))


@Kernel
def find_leaves(state: Any, x: Array, reached: Array) -> None:
    """Fill `reached` [trees, rows] for the first lane."""
    links, thresholds, _, _ = state
    for tree in range(links.shape[1]):
        for row in range(x.shape[1]):
            reached[tree, row] = leaf_of(links, thresholds, 0, tree, x, row)


@Kernel
def add(state: Any, x: Array, residuals: Array, rates: Array) -> None:
    """Welford's update by each row's contribution to each tree. It uses up `residuals` [lanes, rows]."""
    links, thresholds, outputs, leaves = state
    for lane in range(x.shape[0]):
        for tree in range(links.shape[1]):
            for row in range(x.shape[1]):
                leaf = leaf_of(links, thresholds, lane, tree, x, row)
                contribution = rates[lane] * residuals[lane, row]
                gap = contribution - leaves[lane, tree, leaf, MEAN]
                leaves[lane, tree, leaf, COUNT] += 1
                leaves[lane, tree, leaf, MEAN] += gap / leaves[lane, tree, leaf, COUNT]
                leaves[lane, tree, leaf, SQUARES] += gap * (contribution - leaves[lane, tree, leaf, MEAN])
                residuals[lane, row] -= outputs[lane, tree, leaf]
