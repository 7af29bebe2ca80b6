"""Pointers and 64-byte vectors for Numba, which LLVM maps onto whatever registers the CPU has.

At these sizes a BLAS call spends more time packing its operands than multiplying them.
Numba's cache does not notice an edit to this file or to `compiler.py`: delete `__pycache__` after one.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from bandit_sweep.models.kernels.compiler import Pointer, helper

intrinsic: Any = extending.intrinsic  # untyped, as callers leave out an intrinsic's first argument

_BITS = 512
VECTOR = _BITS // 32  # of float32


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"vector of {dtype}")
        self.dtype, self.count = dtype, _BITS // dtype.bitwidth


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to a contiguous array. Indexing one costs no reference count and no test of sign."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), emit


@intrinsic
def _vector_length(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda *_: ir.IntType(64)(_Vector(pointer.dtype).count)


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(builder.bitcast(arguments[0], kind.as_pointer()), align=4)

    return _Vector(pointer.dtype)(pointer), emit


@intrinsic
def store(_: Any, pointer: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], builder.bitcast(arguments[0], arguments[1].type.as_pointer()), align=4)

    return types.void(pointer, vector), emit


def _repeat(builder: Any, scalar: Any, kind: Any) -> Any:
    first = builder.insert_element(ir.Constant(kind, ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), kind.count), None))


@intrinsic
def multiply_add(_: Any, scalar: Any, vector: Any, total: Any) -> Any:
    """scalar * vector + total"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = arguments[1].type, f"llvm.fmuladd.v{vector.count}f{vector.dtype.bitwidth}"
        fused = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(fused, [_repeat(builder, arguments[0], kind), *arguments[1:]])

    return vector(vector.dtype, vector, total), emit


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, count = builder.fmul(*arguments), left.count
        while (count := count // 2) >= 1:
            indices = ir.VectorType(ir.IntType(32), count)
            halves = [ir.Constant(indices, [*range(first, first + count)]) for first in (0, count)]
            terms = builder.fadd(*(builder.shuffle_vector(terms, terms, half) for half in halves))
        return builder.extract_element(terms, ir.IntType(32)(0))

    return left.dtype(left, right), emit


@intrinsic
def _at_least(_: Any, vector: Any, floor: Any) -> Any:
    """The larger of each element and `floor`. NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floors = _repeat(builder, arguments[1], arguments[0].type)
        return builder.select(builder.fcmp_ordered("<", arguments[0], floors), floors, arguments[0])

    return vector(vector, vector.dtype), emit


@helper
def product(
    c: Pointer,
    a: Pointer,
    strides: tuple[int, int],
    b: Pointer,
    shape: tuple[int, int, int],
    first: Pointer,
    floor: Any,
) -> None:
    """C = max(first + A B, floor), where A[i, k] is a[i * strides[0] + k * strides[1]]."""
    rows, inner, columns = shape
    down, across = strides
    length = _vector_length(c)
    if columns < length:
        for i in range(rows):
            for j in range(columns):
                total = first[j]
                for k in range(inner):
                    total += a[i * down + k * across] * b[k * columns + j]
                c[i * columns + j] = floor if total < floor else total
        return
    # Tiles of 4 vectors stay in registers. At the edges a tile overlaps its neighbour, or repeats a row.
    for column in range(0, columns, length):
        j = min(column, columns - length)
        for i0 in range(0, rows, 4):
            i1, i2, i3 = min(i0 + 1, rows - 1), min(i0 + 2, rows - 1), min(i0 + 3, rows - 1)
            a0, a1, a2, a3 = at(a, i0 * down), at(a, i1 * down), at(a, i2 * down), at(a, i3 * down)
            c0 = c1 = c2 = c3 = load(at(first, j))
            for k in range(inner):
                row = load(at(b, k * columns + j))
                c0 = multiply_add(a0[k * across], row, c0)
                c1 = multiply_add(a1[k * across], row, c1)
                c2 = multiply_add(a2[k * across], row, c2)
                c3 = multiply_add(a3[k * across], row, c3)
            store(at(c, i0 * columns + j), _at_least(c0, floor))
            store(at(c, i1 * columns + j), _at_least(c1, floor))
            store(at(c, i2 * columns + j), _at_least(c2, floor))
            store(at(c, i3 * columns + j), _at_least(c3, floor))
