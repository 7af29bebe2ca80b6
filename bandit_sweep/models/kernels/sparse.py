"""Products with a matrix that is mostly zeros, as one-hot features and a trained layer's ReLUs are.

A matrix's *marks* have a bit for each entry that is not zero. They are (pointer, step): the word for columns
64 w .. 64 w + 63 of row i is at w * step + i. A tile of the result takes only the terms that one of its rows
has marked, in their order, so it rounds as `product` does. Matrices are float32, and at least a vector wide.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bandit_sweep.models.kernels import simd
from bandit_sweep.models.kernels.compiler import Pointer, helper, inlined
from bandit_sweep.models.kernels.product import HAS_AVX512, Matrix, emit_strip
from bandit_sweep.models.kernels.simd import INT64, VECTOR, at, count_bits, intrinsic

WORD = 64  # bits
_SAMPLED_ROWS, _MOST_MARKED = 8, 0.4  # With a larger share of these rows marked, skipping saves no time.
_TILE = 8 if HAS_AVX512 else 4  # vectors: enough to keep the CPU busy, as a taller tile skips fewer terms
_WIDTHS = 1, 2, 4


@inlined
def words(bits: int) -> int:
    return (bits + WORD - 1) // WORD


@helper
def mark(marks: Pointer, matrix: Pointer, rows: int, columns: int) -> bool:
    """Fill `marks`, whose step is `rows`, unless the first rows show too few zeros to gain from it."""
    sampled, marked = min(rows, _SAMPLED_ROWS), 0
    for part in range(2):
        for word in range(words(columns)):
            wanted = -1 if columns >= (word + 1) * WORD else (1 << columns % WORD) - 1
            for i in range(part * sampled, rows if part else sampled):
                first = i * columns + word * WORD
                bits = marks[word * rows + i] = (
                    _nonzero_bits(at(matrix, first), rows * columns - first) & wanted
                )
                marked += 0 if part else count_bits(bits)
        if marked > _MOST_MARKED * sampled * columns:
            return False
    return True


@helper
def product(
    c: Matrix,
    a: tuple[Pointer, int, int],
    b: Matrix,
    first: Pointer,
    shape: tuple[int, int, int],
    marks: Matrix,
    floor: Any,
) -> None:
    """As `product.product`, with A's `marks`, and the same `first` for every row."""
    rows, inner, columns = shape
    done = 0
    while done < columns:
        left = (columns - done) // VECTOR
        vectors, j, i = 4 if left >= 4 else 2 if left >= 2 else 1, min(done, columns - VECTOR), 0
        while i < rows:
            i += _tiles(c, a, b, (first, 0), (i, j, rows - i, words(inner), vectors), marks, floor)
        done += vectors * VECTOR


@helper
def transposed_product(
    c: Pointer,
    a: Pointer,
    b: Pointer,
    zeros: Pointer,
    shape: tuple[int, int, int],
    marks: Matrix,
    room: Pointer,
    floor: Any,
) -> None:
    """C = A'B, for `shape` = (A's columns, A's rows, B's columns). `room` has a word for each row of A, and
    `marks` may be read, as far as the next multiple of 64 rows."""
    columns, rows, width = shape
    for word in range(words(columns)):
        for row in range(0, rows, WORD):
            _transpose_bits(at(room, row), at(marks[0], word * marks[1] + row), rows - row)
        j = word * WORD
        part = min(WORD, columns - j), rows, width
        product(
            (at(c, j * width), width), (at(a, j), 1, columns), (b, width), zeros, part, (room, WORD), floor
        )


@intrinsic
def _tiles(_: Any, c: Any, a: Any, b: Any, first: Any, place: Any, marks: Any, floor: Any) -> Any:
    """As `product._tiles`, but `place` counts A's columns in words."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *matrices, (*place, vectors), marks = (cgutils.unpack_tuple(builder, each) for each in arguments[:-1])
        kind, covered = simd.vector_type(context, c[0]), cgutils.alloca_once(builder, INT64)
        terms = functools.partial(_marked_terms, builder, marks, place[3])
        for wide in _WIDTHS:
            with builder.if_then(builder.icmp_signed("==", vectors, INT64(wide))):
                tile = _TILE // wide, wide
                builder.store(emit_strip(builder, kind, matrices, place, tile, arguments[-1], terms), covered)
        return builder.load(covered)

    return types.int64(c, a, b, first, place, marks, c[0].dtype), emit


@contextlib.contextmanager
def _marked_terms(builder: Any, marks: Any, words: Any, rows: list[Any]) -> Iterator[Any]:
    with cgutils.for_range(builder, words) as word:
        start = builder.gep(marks[0], [builder.mul(word.index, marks[1])])
        union = functools.reduce(builder.or_, [builder.load(builder.gep(start, [row])) for row in rows])
        left = cgutils.alloca_once_value(builder, union)
        body, end = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(cgutils.is_true(builder, union), body, end)
        builder.position_at_end(body)
        bits = builder.load(left)
        lowest = builder.cttz(bits, cgutils.true_bit)
        yield cgutils.Loop(builder.add(builder.mul(word.index, INT64(WORD)), lowest), None)
        bits = builder.and_(bits, builder.sub(bits, INT64(1)))
        builder.store(bits, left)
        builder.cbranch(cgutils.is_true(builder, bits), body, end)
        builder.position_at_end(end)


@intrinsic
def _nonzero_bits(_: Any, floats: Any, count: Any) -> Any:
    """A word whose bit i is set if element i is not zero, as NaN is not. It reads no more than `count`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, bits = ir.VectorType(ir.FloatType(), WORD), cgutils.alloca_once(builder, INT64)

        def keep(values: Any) -> None:
            builder.store(builder.bitcast(builder.fcmp_unordered("!=", values, kind(None)), INT64), bits)

        with builder.if_else(builder.icmp_signed(">=", arguments[1], INT64(WORD)), True) as (whole, part):
            with whole:
                keep(simd.emit_load(builder, arguments[0], kind))
            with part:
                keep(simd.emit_load_first(builder, arguments[0], arguments[1], kind))
        return builder.load(bits)

    return types.int64(floats, types.int64), emit


@intrinsic
def _transpose_bits(_: Any, into: Any, source: Any, count: Any) -> Any:
    """Of 64 words, of which those after the first `count` are taken as zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, half = ir.VectorType(INT64, WORD), ir.VectorType(INT64, WORD // 2)
        wanted = builder.icmp_signed("<", kind([*range(WORD)]), simd.emit_repeat(builder, arguments[2], WORD))
        rows = builder.select(wanted, simd.emit_load(builder, arguments[1], kind), kind(None))
        for side in (32, 16, 8, 4, 2, 1):  # Squares of this side change places across the diagonal.
            firsts = [i for i in range(WORD) if not i & side]
            order = firsts + [i + side for i in firsts]
            upper, lower = (simd.emit_shuffle(builder, rows, rows, part) for part in (firsts, order[32:]))
            shift, kept = half([side] * half.count), half([sum(1 << i for i in firsts)] * half.count)
            change = builder.and_(builder.xor(builder.lshr(upper, shift), lower), kept)
            upper, lower = builder.xor(upper, builder.shl(change, shift)), builder.xor(lower, change)
            rows = simd.emit_shuffle(builder, upper, lower, [order.index(i) for i in range(WORD)])
        simd.emit_store(builder, arguments[0], rows)

    return types.void(into, source, types.int64), emit
