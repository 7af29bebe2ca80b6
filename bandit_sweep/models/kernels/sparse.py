"""Products with rows that are mostly zeros, as one-hot features are. They round as `product` does.

Row i's non-zero features are entries ends[i] .. ends[i + 1] of `places` and `values`. The other factor's rows
are whole vectors, taken four at a time; the last is repeated where fewer are left.
"""

from typing import Any

from bandit_sweep.models.kernels.compiler import Pointer, helper, inlined
from bandit_sweep.models.kernels.simd import (
    VECTOR,
    at,
    at_least,
    load,
    load_first,
    lowest_bit,
    multiply_add,
    nonzero_bits,
    store,
    zeros_for,
)

Listed = tuple[Pointer, Pointer, Pointer]  # ends, places, values


@inlined
def list_row(x: Pointer, features: int, places: Pointer, values: Pointer, count: int) -> int:
    """Append a row's non-zero features to the `count` that are listed, and return the new count."""
    for first in range(0, features, 4 * VECTOR):
        bits = 0
        for j in range(0, 4 * VECTOR, VECTOR):
            bits |= nonzero_bits(load_first(at(x, first + j), features - first - j)) << j
        while bits:
            place = first + lowest_bit(bits)
            places[count], values[count] = place, x[place]
            count += 1
            bits &= bits - 1
    return count


@inlined
def _columns(first: int, width: int) -> tuple[int, int, int]:
    last = width - VECTOR
    return min(first + VECTOR, last), min(first + 2 * VECTOR, last), min(first + 3 * VECTOR, last)


@helper
def product(c: Pointer, x: Listed, b: Pointer, bias: Pointer, rows: int, width: int, floor: Any) -> None:
    """C = max(bias + X B, floor)"""
    ends, places, values = x
    for j0 in range(0, width, 4 * VECTOR):
        j1, j2, j3 = _columns(j0, width)
        for i in range(rows):
            c0, c1, c2, c3 = load(at(bias, j0)), load(at(bias, j1)), load(at(bias, j2)), load(at(bias, j3))
            for entry in range(ends[i], ends[i + 1]):
                row, value = at(b, places[entry] * width), values[entry]
                c0 = multiply_add(value, load(at(row, j0)), c0)
                c1 = multiply_add(value, load(at(row, j1)), c1)
                c2 = multiply_add(value, load(at(row, j2)), c2)
                c3 = multiply_add(value, load(at(row, j3)), c3)
            for j, total in ((j0, c0), (j1, c1), (j2, c2), (j3, c3)):
                store(at(c, i * width + j), at_least(total, floor))


@helper
def transposed_product(c: Pointer, x: Listed, b: Pointer, rows: int, features: int, width: int) -> None:
    """C = X'B"""
    ends, places, values = x
    for j in range(0, features * width, VECTOR):
        store(at(c, j), zeros_for(c))
    for j0 in range(0, width, 4 * VECTOR):
        j1, j2, j3 = _columns(j0, width)
        for i in range(rows):
            row = at(b, i * width)
            b0, b1, b2, b3 = load(at(row, j0)), load(at(row, j1)), load(at(row, j2)), load(at(row, j3))
            for entry in range(ends[i], ends[i + 1]):
                into, value = at(c, places[entry] * width), values[entry]
                c0, c1, c2, c3 = (
                    load(at(into, j0)),
                    load(at(into, j1)),
                    load(at(into, j2)),
                    load(at(into, j3)),
                )
                store(at(into, j0), multiply_add(value, b0, c0))
                store(at(into, j1), multiply_add(value, b1, c1))
                store(at(into, j2), multiply_add(value, b2, c2))
                store(at(into, j3), multiply_add(value, b3, c3))
