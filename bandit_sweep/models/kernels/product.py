"""Small matrix products. At these sizes BLAS spends more time packing its operands than multiplying them.

A matrix is (pointer, the step from one row to the next). Each sum is taken in the order of its terms, so a
result does not depend on the shape of the tiles.
"""

from typing import Any

from numba import config, types
from numba.core import cgutils, codegen

from bandit_sweep.models.kernels import simd
from bandit_sweep.models.kernels.compiler import Pointer, helper
from bandit_sweep.models.kernels.simd import INT64, VECTOR, at, intrinsic, vector_length

Matrix = tuple[Pointer, int]

# A tile of the result stays in registers, of which AVX-512 has room for 32 vectors, and other CPUs for 8.
_CHOSEN = vars(config)["CPU_FEATURES"]  # by NUMBA_CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
_HEIGHTS = (8, 8, 6, 6) if "+avx512f" in _FEATURES else (6,)  # the rows of a tile 1, 2, ... vectors wide
_SHORT = 2  # and of a tile for the last rows
_WIDEST = len(_HEIGHTS)
_AHEAD = 512  # elements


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
                        rows = _emit_strip(builder, kind, matrices, place, (height, wide), arguments[-1])
                        builder.store(rows, covered)
        return builder.load(covered)

    return types.int64(c, a, b, first, place, c[0].dtype), emit


def _emit_strip(builder: Any, kind: Any, matrices: Any, place: Any, tile: tuple[int, int], floor: Any) -> Any:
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
    count = INT64(1) if height == _SHORT else builder.select(cgutils.is_true(builder, whole), whole, INT64(1))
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
        with cgutils.for_range(builder, inner) as terms:
            start = builder.gep(b[0], [builder.add(builder.mul(terms.index, b[1]), column)])
            vectors = [simd.emit_load(builder, part, kind) for part in across(start)]
            if wide == 1 and height > _SHORT:  # so narrow a tile reads a long A faster than memory serves it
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
def transpose(into: Pointer, square: Pointer, size: int) -> None:
    """Of float32."""
    if size < VECTOR:
        for i in range(size):
            for j in range(size):
                into[j * size + i] = square[i * size + j]
        return
    for row in range(0, size, VECTOR):
        for column in range(0, size, VECTOR):
            i, j = min(row, size - VECTOR), min(column, size - VECTOR)
            _transpose_block(at(into, j * size + i), at(square, i * size + j), size)


@intrinsic
def _transpose_block(_: Any, into: Any, source: Any, step: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, half = simd.vector_type(context, source), VECTOR // 2
        offsets = [builder.mul(arguments[2], INT64(i)) for i in range(VECTOR)]
        rows = [simd.emit_load(builder, builder.gep(arguments[1], [offset]), kind) for offset in offsets]
        zipped = [i // 2 + i % 2 * VECTOR for i in range(2 * VECTOR)]
        for _ in range(VECTOR.bit_length() - 1):  # each round moves a bit of the column's number to the row's
            rows = [
                simd.emit_shuffle(builder, rows[i], rows[half + i], places)
                for i in range(half)
                for places in (zipped[:VECTOR], zipped[VECTOR:])
            ]
        for offset, row in zip(offsets, rows, strict=True):
            simd.emit_store(builder, builder.gep(arguments[0], [offset]), row)

    return types.void(into, source, types.int64), emit
