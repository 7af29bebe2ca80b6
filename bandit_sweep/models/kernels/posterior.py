"""The ridge posterior's factorisations and samples. LAPACK's calls would cost more than their work.

Matrices in scratch have rows of whole vectors, as in `grouped.py`. Scratch starts as zeros, and what is not
written for every matrix is written for none, so a NaN cannot pass from one lane to the next.
"""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper
from bandit_sweep.models.kernels.grouped import padded
from bandit_sweep.models.kernels.product import Matrix, product
from bandit_sweep.models.kernels.simd import DOUBLES, address, at, load, multiply_add, store, zeros_for

ROUNDING = 1e-15  # a pivot below this share of its diagonal entry cannot be told from zero


def elimination_shape(size: int) -> tuple[int, int, int]:
    """Of the scratch that `factorise` works in."""
    return 2, size + 1, 2 * padded(size) + DOUBLES


@helper
def factorise(matrix: Matrix, shift: float, work: Array) -> tuple[Matrix, Matrix, bool]:
    """L' and L^-1, with LL' = A + shift I, and whether that is positive definite. If not, they end in NaN.

    It reads A's lower triangle. Elimination turns [A | I] into [L' | L^-1], whose row i is zero but for
    size + 1 entries from column i.
    """
    size, step = work.shape[1] - 1, work.shape[2]
    negated, done = address(work), at(address(work), (size + 1) * step)  # [-A | -I], and the rows so far
    for i in range(size):
        for j in range(i):
            negated[j * step + i] = -matrix[0][i * matrix[1] + j]
        negated[i * step + i] = -(matrix[0][i * matrix[1] + i] + shift)
        negated[i * step + size + i] = -1.0
    span, scale = (size + DOUBLES) // DOUBLES * DOUBLES, 0.0
    for i in range(size):
        row, first, above = at(done, i * step + i), at(negated, i * step + i), at(done, i)
        product((row, 0), (above, 0, step), (above, step), (first, 0), (1, i, span), -np.inf)
        scale = -1 / np.sqrt(-row[0]) if row[0] < ROUNDING * first[0] and row[0] < 0 else np.nan
        for j in range(0, span, DOUBLES):
            store(at(row, j), multiply_add(scale, load(at(row, j)), zeros_for(row)))
    return (done, step), (at(done, size), step), scale < 0


@helper
def multiply(c: Matrix, a: Matrix, transposed: bool, b: Matrix, work: Array) -> None:
    """C = AB, or A'B if `transposed`, for square matrices of the size that `work` is for."""
    size = work.shape[1] - 1
    left, zeros = (a[0], 1, a[1]) if transposed else (a[0], a[1], 1), at(address(work), size * work.shape[2])
    product(c, left, b, (zeros, 0), (size, size, min(c[1], b[1])), -np.inf)


@helper
def transpose(into: Matrix, matrix: Matrix, size: int) -> None:
    for i in range(size):
        for j in range(size):
            into[0][j * into[1] + i] = matrix[0][i * matrix[1] + j]


@helper
def _dot(a: Pointer, b: Pointer, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += a[j] * b[j]
    return total


@Kernel
def invert(covariances: Array, work: Array, roots: Array, precisions: Array) -> None:
    """Each covariance's lower triangular root, and its inverse."""
    lanes, groups, size, _ = covariances.shape
    for index in range(lanes * groups):
        first = index * size * size
        upper, inverse, _ = factorise((at(address(covariances), first), size), 0.0, work)
        transpose((at(address(roots), first), size), upper, size)
        multiply((at(address(precisions), first), size), inverse, True, inverse, work)


@Kernel
def solve(sums: Array, lams: Array, precisions: Array, centres: Array, work: Array, state: Any) -> None:
    """`state` = (root, mean, residual), from the `sums` of `grouped.empty_moments`, which it uses up.

    The prior is (`precisions`, `centres`) or, if those are empty, (lam I, 0). `lams` is [lanes or 1].
    """
    lanes, groups, columns, step = sums.shape
    size = columns - 1
    for index in range(lanes * groups):
        matrix = at(address(sums), index * columns * step)
        pull, root = at(matrix, size * step), at(address(state[0]), index * size * size)
        squares, lam = pull[size], 0.0 if centres.size else lams[index // groups % len(lams)]
        for i in range(size if centres.size else 0):
            prior, centre = (
                at(address(precisions), (index * size + i) * size),
                at(address(centres), index * size),
            )
            for j in range(i + 1):
                matrix[i * step + j] += prior[j]
            prior_pull = _dot(prior, centre, size)
            pull[i] += prior_pull
            squares += centre[i] * prior_pull
        _, inverse, _ = factorise((matrix, step), lam, work)
        transpose((root, size), inverse, size)
        whitened = matrix
        for i in range(size):
            whitened[i] = _dot(at(inverse[0], i * inverse[1]), pull, i + 1)
        for i in range(size):
            address(state[1])[index * size + i] = _dot(at(root, i * size + i), at(whitened, i), size - i)
        least = squares - _dot(whitened, whitened, size)
        address(state[2])[index] = 0.0 if least < 0 else least


@Kernel
def sample(state: Any, a0: Array, b0: Array, normals: Array, uniforms: Array, weights: Array) -> None:
    """As `UnknownNoiseSampler`. `state` is (root, mean, count, residual); `a0` and `b0` are [lanes or 1]."""
    root, mean, counts, residual = state
    lanes, groups, size = mean.shape
    for lane in range(lanes):
        for group in range(groups):
            index = lane * groups + group
            draws = at(address(normals), index * normals.shape[2])
            gamma = d = a0[lane % len(a0)] + counts[lane, group] / 2 - 1 / 3
            for candidate in range(uniforms.shape[2]):
                normal = np.float64(draws[size + candidate])
                cube = (1 + normal / np.sqrt(9 * d)) ** 3
                if np.log(uniforms[lane, group, candidate]) < normal**2 / 2 + d * (1 - cube + np.log(cube)):
                    gamma = d * cube
                    break
            deviation = np.sqrt((b0[lane % len(b0)] + residual[lane, group] / 2) / gamma)
            for i in range(index * size, (index + 1) * size):
                row, noise = at(address(root), i * size), 0.0
                for j in range(size):
                    noise += row[j] * draws[j]
                address(weights)[i] = address(mean)[i] + deviation * noise
