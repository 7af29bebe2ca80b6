"""Small matrix products. At these sizes BLAS spends more time packing its operands than multiplying them.

A matrix is (pointer, the step from one row to the next). Each sum is taken in the order of its terms, so a
result does not depend on the shape of the tiles.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen

from bandit_sweep.models.kernels import simd
from bandit_sweep.models.kernels.compiler import Pointer, helper
from bandit_sweep.models.kernels.simd import (
    INT64,
    VECTOR,
    at,
    intrinsic,
    load,
    multiply_add,
    store,
    vector_length,
    zeros_for,
)

Matrix = tuple[Pointer, int]

# A tile of the result stays in registers, of which AVX-512 has room for 32 vectors, and other CPUs for 8.
_CHOSEN = vars(config)["CPU_FEATURES"]  # by NUMBA_CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
HAS_AVX512 = "+avx512f" in _FEATURES
_HEIGHTS = (8, 8, 6, 6) if HAS_AVX512 else (6,)  # the rows of a tile 1, 2, ... vectors wide
_SHORT = 2  # and of a tile for the last rows
_WIDEST = len(_HEIGHTS)
_AHEAD = 512  # elements
_BLOCK = 8  # the side of the squares that are transposed in registers


@helper
def product(
    c: Matrix, a: tuple[Pointer, int, int], b: Matrix, first: Matrix, shape: tuple[int, int, int], floor: Any
) -> None:
    """C = max(first + A B, floor), for `shape` = (C's rows, A's columns, C's columns).

    `a` also has the step between its columns. `first` may be C itself only if its rows are whole vectors.
    """
    rows, inner, columns = shape
    length = vector_length(c[0])
    if columns < length:
        for i in range(rows):
            for j in range(columns):
                total = first[0][i * first[1] + j]
                for k in range(inner):
                    total += a[0][i * a[1] + k * a[2]] * b[0][k * b[1] + j]
                c[0][i * c[1] + j] = floor if total < floor else total
        return
    done = 0
    while done < columns:
        vectors = max(1, min((columns - done) // length, _WIDEST))
        j = min(done, columns - length)  # the last vector may overlap the one before
        i = 0
        while i < rows:
            i += _tiles(c, a, b, first, (i, j, rows - i, inner, vectors), floor)
        done += vectors * length


@intrinsic
def _tiles(_: Any, c: Any, a: Any, b: Any, first: Any, place: Any, floor: Any) -> Any:
    """Computes as many whole tiles as fit down a strip, or else one. Returns the rows that they cover.

    `place` is (row, column, rows left, A's columns, the strip's width in vectors).
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *matrices, (*place, vectors) = (cgutils.unpack_tuple(builder, each) for each in arguments[:-1])
        kind, covered = simd.vector_type(context, c[0]), cgutils.alloca_once(builder, INT64)
        for wide, tall in enumerate(_HEIGHTS, start=1):
            with (
                builder.if_then(builder.icmp_signed("==", vectors, INT64(wide))),
                builder.if_else(builder.icmp_signed(">", place[2], INT64(_SHORT))) as branches,
            ):
                for branch, height in zip(branches, (tall, _SHORT), strict=True):
                    with branch:
                        rows = emit_strip(builder, kind, matrices, place, (height, wide), arguments[-1])
                        builder.store(rows, covered)
        return builder.load(covered)

    return types.int64(c, a, b, first, place, c[0].dtype), emit


def emit_strip(
    builder: Any,
    kind: Any,
    matrices: Any,
    place: Any,
    tile: tuple[int, int],
    floor: Any,
    some_terms: Callable[..., Any] | None = None,
) -> Any:
    """`some_terms(rows)` is a loop over the columns of A that those rows need. By default they need all."""
    (c, a, b, first), (row, column, left, inner), (height, wide) = matrices, place, tile

    def smaller(x: Any, y: Any) -> Any:
        return builder.select(builder.icmp_signed("<", x, y), x, y)

    # A tile that passes the last row repeats it.
    rows = [smaller(INT64(i), builder.sub(left, INT64(1))) for i in range(height)]

    def starts(matrix: Any, top: Any, column: Any) -> list[Any]:
        corner = builder.gep(matrix[0], [builder.add(builder.mul(top, matrix[1]), column)])
        return [builder.gep(corner, [builder.mul(i, matrix[1])]) for i in rows]

    def across(start: Any) -> list[Any]:
        return [builder.gep(start, [INT64(j * kind.count)]) for j in range(wide)]

    whole = builder.udiv(left, INT64(height))
    is_last = height == _SHORT and not some_terms
    count = INT64(1) if is_last else builder.select(cgutils.is_true(builder, whole), whole, INT64(1))
    with cgutils.for_range(builder, count) as tiles:
        top = builder.add(row, builder.mul(tiles.index, INT64(height)))
        totals = [
            [
                cgutils.alloca_once_value(builder, simd.emit_load(builder, part, kind))
                for part in across(start)
            ]
            for start in starts(first, top, column)
        ]
        # Left to itself, LLVM advances each line's pointer at every term, where one offset serves all.
        lines = [simd.emit_opaque(builder, line) for line in starts(a, top, INT64(0))]
        loop = (
            some_terms([builder.add(top, i) for i in rows])
            if some_terms
            else cgutils.for_range(builder, inner)
        )
        with loop as terms:
            start = builder.gep(b[0], [builder.add(builder.mul(terms.index, b[1]), column)])
            vectors = [simd.emit_load(builder, part, kind) for part in across(start)]
            # So narrow a tile reads a long A faster than memory serves it.
            if wide == 1 and height > _SHORT and not some_terms:
                ahead = builder.add(builder.mul(terms.index, INT64(height)), INT64(_AHEAD))
                simd.emit_prefetch(builder, builder.gep(lines[-1], [ahead]))
            offset = simd.emit_opaque(builder, builder.mul(terms.index, a[2]))
            for line, sums in zip(lines, totals, strict=True):
                number = builder.load(builder.gep(line, [offset]))
                numbers = simd.emit_repeat(builder, number, kind.count)
                for vector, total in zip(vectors, sums, strict=True):
                    builder.store(
                        simd.emit_multiply_add(builder, numbers, vector, builder.load(total)), total
                    )
        for start, sums in zip(starts(c, top, column), totals, strict=True):
            for part, total in zip(across(start), sums, strict=True):
                simd.emit_store(builder, part, simd.emit_at_least(builder, builder.load(total), floor))
    return builder.mul(count, INT64(height))


@helper
def sum_rows(into: Pointer, weights: Pointer, step: int, matrix: Pointer, rows: int, width: int) -> None:
    """The sum of the rows, each times its weight. `product` would wait for each term before the next."""
    if width < VECTOR:
        for j in range(width):
            into[j] = 0
            for i in range(rows):
                into[j] += weights[i * step] * matrix[i * width + j]
        return
    for column in range(0, width, VECTOR):
        j = min(column, width - VECTOR)
        even = odd = zeros_for(into)
        for i in range(1, rows, 2):
            even = multiply_add(weights[(i - 1) * step], load(at(matrix, (i - 1) * width + j)), even)
            odd = multiply_add(weights[i * step], load(at(matrix, i * width + j)), odd)
        if rows % 2:
            even = multiply_add(weights[(rows - 1) * step], load(at(matrix, (rows - 1) * width + j)), even)
        store(at(into, j), multiply_add(1, even, odd))


@helper
def transpose(into: Matrix, source: Matrix, rows: int, columns: int) -> None:
    """Of float32. `source` has that many rows and columns."""
    if min(rows, columns) < _BLOCK:
        for i in range(rows):
            for j in range(columns):
                into[0][j * into[1] + i] = source[0][i * source[1] + j]
        return
    for row in range(0, rows, _BLOCK):
        for column in range(0, columns, _BLOCK):
            i, j = min(row, rows - _BLOCK), min(column, columns - _BLOCK)
            _transpose_block(
                at(into[0], j * into[1] + i), at(source[0], i * source[1] + j), into[1], source[1]
            )


@intrinsic
def _transpose_block(_: Any, into: Any, source: Any, into_step: Any, source_step: Any) -> Any:
    """Shuffles are quick within 16 bytes. So each half of a register takes a quarter of the block."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        half = _BLOCK // 2
        kind = ir.VectorType(ir.FloatType(), half)

        def place(side: int, row: int, column: int) -> Any:
            matrix, step = arguments[side::2]
            return builder.gep(matrix, [builder.add(builder.mul(step, INT64(row)), INT64(column))])

        for column in 0, half:
            halves = [simd.emit_load(builder, place(1, i, column), kind) for i in range(_BLOCK)]
            rows = [
                simd.emit_shuffle(builder, halves[i], halves[half + i], [*range(_BLOCK)]) for i in range(half)
            ]
            for _ in range(2):  # Each round moves a bit of the column's number to the row's.
                rows = [
                    simd.emit_shuffle(builder, rows[i], rows[i + 2], places)
                    for i in range(2)
                    for places in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
                ]
            for i, row in enumerate(rows):
                simd.emit_store(builder, place(0, column + i, 0), row)

    return types.void(into, source, types.int64, types.int64), emit
