"""Sums in float64 over float32 rows, each of which belongs to one group.

Rows and matrices in float64 have zeros after each row, up to a `step` of whole vectors. Every sum takes its
rows in their stored order, so it does not depend on how they were cut into chunks.
"""

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper, inlined
from bandit_sweep.models.kernels.product import product
from bandit_sweep.models.kernels.simd import DOUBLES, address, at, load_as_doubles, store

CHUNK = 64  # rows that stay in the CPU's cache while every tile of a product passes over them


def padded(columns: int) -> int:
    return -(-columns // DOUBLES) * DOUBLES


@inlined
def _sort_few(groups: Pointer, size: int, count: int, order: Pointer, ends: Pointer) -> None:
    """Each group's counter is a byte of one register, so no row waits for the last one's store."""
    one, byte, places = np.uint64(1), np.uint64(255), np.uint64(0)
    for i in range(size):
        places += one << np.uint64(8 * groups[i])
    places *= np.uint64(0x0101010101010100)  # Each byte becomes the sum of those below it.
    for group in range(count):
        ends[group] = (places >> np.uint64(8 * group)) & byte
    ends[count] = size
    for i in range(size):
        shift = np.uint64(8 * groups[i])
        order[np.int64((places >> shift) & byte)] = i
        places += one << shift


@helper
def sort_by_group(groups: Pointer, size: int, count: int, order: Pointer, ends: Pointer) -> None:
    """A counting sort: group g has the rows order[ends[g] : ends[g + 1]]. `ends` has room for count + 2."""
    if count == 1:
        ends[0], ends[1] = 0, size
        for i in range(size):
            order[i] = i
        return
    if count <= 8 and size < 256:
        _sort_few(groups, size, count, order, ends)
        return
    for group in range(count + 2):
        ends[group] = 0
    for i in range(size):
        ends[groups[i] + 2] += 1
    for group in range(count):
        ends[group + 2] += ends[group + 1]
    for i in range(size):
        group = groups[i] + 1
        place = ends[group]
        ends[group], order[place] = place + 1, i


@helper
def convert(into: Pointer, step: int, x: Pointer, features: int, rows: Pointer, count: int) -> None:
    for j in range(0, step, DOUBLES):
        for i in range(count):
            store(at(into, i * step + j), load_as_doubles(at(x, rows[i] * features + j), features - j))


@helper
def add_products(total: Pointer, x: Pointer, y: Pointer, count: int, columns: int, step: int) -> None:
    """Add X'Y to `total`, as far as its diagonal."""
    for first in range(0, count, CHUNK):
        left, right = at(x, first * step), (at(y, first * step), step)
        for i in range(0, columns, DOUBLES):
            band = at(total, i * step), step
            shape = min(DOUBLES, columns - i), min(CHUNK, count - first), i + DOUBLES
            product(band, (at(left, i), 1, step), right, band, shape, -np.inf)


@helper
def add_moments(
    x: Pointer, rewards: Pointer, arms: Pointer, size: int, lane: int, moments: tuple[Array, ...]
) -> None:
    """Add `size` rows to a lane's `moments`, which `empty_moments` describes."""
    sums, counts, chunk, integers = moments
    _, groups, columns, step = sums.shape
    ends, order, converted = address(integers), at(address(integers), groups + 2), address(chunk)
    sort_by_group(arms, size, groups, order, ends)
    for group in range(groups):
        total = at(address(sums), (lane * groups + group) * columns * step)
        address(counts)[lane * groups + group] += ends[group + 1] - ends[group]
        for first in range(ends[group], ends[group + 1], CHUNK):
            rows, count = at(order, first), min(CHUNK, ends[group + 1] - first)
            convert(converted, step, x, columns - 1, rows, count)
            for i in range(count):
                converted[i * step + columns - 1] = rewards[rows[i]]
            add_products(total, converted, converted, count, columns, step)


ROWS_AT_ONCE = 256  # that `add_moments` takes


def empty_moments(zeros: Array, lanes: int, groups: int, features: int) -> tuple[Array, ...]:
    """For each group, the lower triangle of the sum of [x, reward][x, reward]', and the count; then scratch.

    `zeros(*shape)` makes a float64 array.
    """
    step, integers = padded(features + 1), np.empty(groups + 2 + ROWS_AT_ONCE, np.int64)
    return zeros(lanes, groups, features + 1, step), np.zeros((lanes, groups)), zeros(CHUNK, step), integers


@Kernel
def row_moments(x: Array, rewards: Array, arms: Array, moments: tuple[Array, ...]) -> None:
    lanes, size, features = x.shape
    for lane in range(lanes):
        for start in range(0, size, ROWS_AT_ONCE):
            first, count = lane * size + start, min(ROWS_AT_ONCE, size - start)
            rows, paid = at(address(x), first * features), at(address(rewards), first)
            add_moments(rows, paid, at(address(arms), first), count, lane, moments)
