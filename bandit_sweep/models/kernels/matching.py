"""The steps of `models/matching.py` but for the projection, a lane at a time and in the CPU's cache."""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper
from bandit_sweep.models.kernels.grouped import CHUNK, add_products, convert, padded, sort_by_group
from bandit_sweep.models.kernels.posterior import factorise, multiply, transpose
from bandit_sweep.models.kernels.product import Matrix, product
from bandit_sweep.models.kernels.simd import (
    DOUBLES,
    address,
    at,
    load,
    multiply_add,
    store,
    sum_of,
    zeros_for,
)

# The square matrices in scratch. A chunk of rows follows them.
FOLDED, ZEROS, CHANGE, ROOT, TOTAL, CROSS, PRODUCT, SQUARES = range(8)


def squares_shape(size: int) -> tuple[int, int]:
    return SQUARES * padded(size) + CHUNK, padded(size)


@helper
def _square(squares: Array, which: int) -> Matrix:
    step = squares.shape[1]
    return at(address(squares), which * step * step), step


@helper
def _clear(square: Matrix) -> None:
    for i in range(square[1] * square[1]):
        square[0][i] = 0.0


@helper
def _add_dots(into: Pointer, scale: float, x: Pointer, y: Pointer, count: int, step: int) -> None:
    for i in range(count):
        terms = zeros_for(x)
        for j in range(i * step, (i + 1) * step, DOUBLES):
            terms = multiply_add(load(at(x, j)), load(at(y, j)), terms)
        into[i] += scale * sum_of(terms)


@helper
def _fold(matrix: Matrix, size: int, squares: Array) -> None:
    """Keep a symmetric matrix as a lower triangle that has the same forms x'Mx, for half the work."""
    folded, step = _square(squares, FOLDED)
    for i in range(size):
        for j in range(i):
            folded[i * step + j] = 2 * matrix[0][i * matrix[1] + j]
        folded[i * step + i] = matrix[0][i * matrix[1] + i]


@helper
def _add_forms(into: Pointer, scale: float, x: Pointer, count: int, size: int, squares: Array) -> None:
    """Add scale * x'Mx for each of a chunk's rows, with the M that was last folded."""
    (folded, step), images = _square(squares, FOLDED), _square(squares, SQUARES)[0]
    for j in range(0, step, 2 * DOUBLES):
        a, b = (at(x, j), step, 1), (at(folded, j * step + j), step)
        shape = count, size - j, min(2 * DOUBLES, step - j)
        product((at(images, j), step), a, b, (_square(squares, ZEROS)[0], 0), shape, -np.inf)
    _add_dots(into, scale, x, images, count, step)


@helper
def _linear_change(u: Pointer, z: Pointer, count: int, penalty: float, squares: Array, work: Array) -> None:
    """The transpose of T, into the square CHANGE."""
    size, step = work.shape[1] - 1, squares.shape[1]
    gram, cross, spare = _square(squares, TOTAL), _square(squares, CROSS), _square(squares, PRODUCT)
    _clear(gram)
    _clear(cross)
    for first in range(0, count, CHUNK):
        left, right, rows = at(z, first * step), at(u, first * step), min(CHUNK, count - first)
        add_products(gram[0], left, left, rows, size, step)
        product(cross, (left, 1, step), (right, step), cross, (size, rows, step), -np.inf)
    for i in range(size):
        for j in range(size):
            cross[0][i * step + j] -= gram[0][max(i, j) * step + min(i, j)]
    _, inverse, _ = factorise(gram, penalty, work)
    multiply(spare, inverse, False, cross, work)
    multiply(cross, inverse, True, spare, work)
    for i in range(size):
        cross[0][i * step + i] += 1
    transpose(_square(squares, CHANGE), cross, size)


@helper
def _carry(root: Matrix, u: Pointer, count: int, targets: Pointer, matched: Matrix, room: Any) -> None:
    """With C = root root', each row's u'Cu into `targets`, and TCT' into `matched`."""
    squares, work = room
    size, step = root[1], squares.shape[1]
    transposed, spare = _square(squares, ROOT), _square(squares, PRODUCT)
    transpose(transposed, root, size)
    multiply(spare, transposed, True, transposed, work)
    _fold(spare, size, squares)
    for i in range(count):
        targets[i] = 0.0
    for first in range(0, count, CHUNK):
        _add_forms(at(targets, first), 1.0, at(u, first * step), min(CHUNK, count - first), size, squares)
    multiply(spare, transposed, False, _square(squares, CHANGE), work)
    multiply(matched, spare, True, spare, work)


@helper
def _descend(matched: Pointer, z: Pointer, count: int, targets: Pointer, size: int, squares: Array) -> None:
    (slope, step), weighted = _square(squares, TOTAL), _square(squares, SQUARES)[0]
    numbers, curvature = _square(squares, CROSS)[0], 0.0  # even the smallest square holds a chunk's worth
    _clear((slope, step))
    _fold((matched, size), size, squares)
    for first in range(0, count, CHUNK):
        x, rows = at(z, first * step), min(CHUNK, count - first)
        for i in range(rows):
            numbers[i] = 0.0
        _add_dots(numbers, 1.0, x, x, rows, step)
        for i in range(rows):
            curvature += numbers[i] * numbers[i]
            numbers[i] = targets[first + i]
        _add_forms(numbers, -1.0, x, rows, size, squares)
        for j in range(0, step, DOUBLES):
            for i in range(rows):
                row = load(at(x, i * step + j))
                store(at(weighted, i * step + j), multiply_add(numbers[i], row, zeros_for(x)))
        add_products(slope, x, weighted, rows, size, step)
    rate = 1 / max(curvature, 1e-300)
    for i in range(size):
        for j in range(i + 1):
            matched[j * size + i] = matched[i * size + j] = matched[i * size + j] + rate * slope[i * step + j]


@Kernel
def step(rows: Any, roots: Array, penalty: float, scratch: Any, results: Any) -> None:
    """One step of descent on `results` = (matched, targets, indefinite), for `rows` = (before, after, arms).

    Unless `roots` is empty, it first makes the starting point and the targets. `indefinite` marks the finite
    matrices that need projecting. `scratch` is (`squares_shape` of zeros, `elimination_shape` of zeros, room
    for two lanes' rows in float64, and for a lane's rows and groups + 2 in integers).
    """
    (before, after, arms), (squares, work, converted, integers) = rows, scratch
    (lanes, count, size), groups, stride = after.shape, results[0].shape[1], squares.shape[1]
    u, z = address(converted), at(address(converted), count * stride)
    order, ends = address(integers), at(address(integers), count)
    for lane in range(lanes):
        sort_by_group(at(address(arms), lane * count), count, groups, order, ends)
        convert(z, stride, at(address(after), lane * count * size), size, order, count)
        if roots.size:
            convert(u, stride, at(address(before), lane * count * size), size, order, count)
            _linear_change(u, z, count, penalty, squares, work)
        for group in range(groups):
            index, first, members = lane * groups + group, ends[group], ends[group + 1] - ends[group]
            matched = at(address(results[0]), index * size * size)
            targets = at(address(results[1]), lane * count + first)
            if roots.size:
                root = at(address(roots), index * size * size), size
                _carry(root, at(u, first * stride), members, targets, (matched, size), (squares, work))
            _descend(matched, at(z, first * stride), members, targets, size, squares)
            total = 0.0
            for i in range(0 if factorise((matched, size), 0.0, work)[2] else size * size):
                total += abs(matched[i])
            results[2][lane, group] = 0 < total < np.inf
