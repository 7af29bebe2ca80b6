"""Pointers and 64-byte vectors for Numba, which LLVM maps onto whatever registers the CPU has."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # untyped, as callers leave out an intrinsic's first argument

_BITS = 512
VECTOR = _BITS // 32  # of float32
DOUBLES = _BITS // 64  # a vector of float64
INT32, INT64 = ir.IntType(32), ir.IntType(64)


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


# These build LLVM's instructions, for the intrinsics below and those of `product.py`.


def vector_type(context: Any, pointer: Any) -> Any:
    return context.get_value_type(_Vector(pointer.dtype))


def emit_load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


def emit_shuffle(builder: Any, left: Any, right: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(INT32, len(places)), places))


def emit_repeat(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, INT32(0))
    return emit_shuffle(builder, first, first, [0] * count)


def emit_multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    if left.type != right.type:
        left = emit_repeat(builder, left, right.type.count)
    return _call(builder, f"llvm.fmuladd.{_name(right.type)}", right.type, left, right, total)


def emit_at_least(builder: Any, vector: Any, floor: Any) -> Any:
    """The larger of each element and `floor`. NaN stays NaN."""
    floors = emit_repeat(builder, floor, vector.type.count)
    return builder.select(builder.fcmp_ordered("<", vector, floors), floors, vector)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Start to read into the cache. Any address is safe."""
    byte = builder.bitcast(pointer, cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, INT32(0), INT32(3), INT32(1))


def emit_opaque(builder: Any, value: Any) -> Any:
    """The same integer or pointer, of which the optimiser then knows nothing. It costs no instruction."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)


def _name(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _first_places(builder: Any, count: Any, kind: Any) -> Any:
    places = ir.VectorType(INT32, kind.count)([*range(kind.count)])
    return builder.icmp_signed("<", places, emit_repeat(builder, builder.trunc(count, INT32), kind.count))


def emit_load_first(builder: Any, pointer: Any, count: Any, kind: Any) -> Any:
    pointer, wanted = builder.bitcast(pointer, kind.as_pointer()), _first_places(builder, count, kind)
    return _call(builder, f"llvm.masked.load.{_name(kind)}", kind, pointer, INT32(4), wanted, kind(None))


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to a contiguous array. Indexing one costs no test of sign."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


def _pointer_to(dtype: Any) -> Any:
    @intrinsic
    def pointer(_: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(dtype)(types.int64), emit

    return pointer


# Pointers from a tensor's `data_ptr()`.
floats_at, integers_at = _pointer_to(types.float32), _pointer_to(types.int64)
doubles_at, flags_at = _pointer_to(types.float64), _pointer_to(types.uint8)


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), emit


@intrinsic
def vector_length(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda *_: INT64(_Vector(pointer.dtype).count)


@intrinsic
def zeros_for(_: Any, pointer: Any) -> Any:
    return _Vector(pointer.dtype)(pointer), lambda context, *_: vector_type(context, pointer)(None)


@intrinsic
def repeated(_: Any, number: Any) -> Any:
    vector = _Vector(number)
    return vector(number), lambda _, builder, __, arguments: emit_repeat(builder, arguments[0], vector.count)


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_load(builder, arguments[0], vector_type(context, pointer))

    return _Vector(pointer.dtype)(pointer), emit


@intrinsic
def load_first(_: Any, pointer: Any, count: Any) -> Any:
    """Reads no more than `count` elements. The rest are zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_load_first(builder, arguments[0], arguments[1], vector_type(context, pointer))

    return _Vector(pointer.dtype)(pointer, types.int64), emit


@intrinsic
def load_as_doubles(_: Any, floats: Any, count: Any) -> Any:
    """As `load_first`, from float32 into a vector of float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow = emit_load_first(builder, arguments[0], arguments[1], ir.VectorType(ir.FloatType(), DOUBLES))
        return builder.fpext(narrow, ir.VectorType(ir.DoubleType(), DOUBLES))

    return _Vector(types.float64)(floats, types.int64), emit


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    return types.void(pointer), lambda _, builder, __, arguments: emit_prefetch(builder, *arguments)


@intrinsic
def store(_: Any, pointer: Any, vector: Any) -> Any:
    return types.void(pointer, vector), lambda _, builder, __, arguments: emit_store(builder, *arguments)


@intrinsic
def store_first(_: Any, pointer: Any, count: Any, vector: Any) -> Any:
    """Writes no more than `count` elements."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, kind = arguments[2], arguments[2].type
        place = builder.bitcast(arguments[0], kind.as_pointer())
        wanted = _first_places(builder, arguments[1], kind)
        _call(builder, f"llvm.masked.store.{_name(kind)}", ir.VoidType(), values, place, INT32(4), wanted)

    return types.void(pointer, types.int64, vector), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """left * right + total, where `left` is a vector or a number."""
    signature = right(right if left == right else right.dtype, right, total)
    return signature, lambda _, builder, __, arguments: emit_multiply_add(builder, *arguments)


@intrinsic
def times(_: Any, number: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(emit_repeat(builder, arguments[0], vector.count), arguments[1])

    return vector(vector.dtype, vector), emit


@intrinsic
def over(_: Any, above: Any, below: Any) -> Any:
    return above(above, below), lambda _, builder, __, arguments: builder.fdiv(*arguments)


@intrinsic
def root(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.{_name(arguments[0].type)}", arguments[0].type, arguments[0])

    return vector(vector), emit


@intrinsic
def flushed(_: Any, vector: Any, least: Any) -> Any:
    """With zeros for the elements that are smaller in size than `least`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        sizes = _call(builder, f"llvm.fabs.{_name(kind)}", kind, arguments[0])
        is_small = builder.fcmp_ordered("<", sizes, emit_repeat(builder, arguments[1], kind.count))
        return builder.select(is_small, kind(None), arguments[0])

    return vector(vector, vector.dtype), emit


@intrinsic
def at_least(_: Any, vector: Any, floor: Any) -> Any:
    return vector(vector, vector.dtype), lambda _, builder, __, arguments: emit_at_least(builder, *arguments)


@intrinsic
def where_positive(_: Any, signs: Any, vector: Any) -> Any:
    """`vector`, with zeros where `signs` is not positive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = arguments[0].type(None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zeros), arguments[1], zeros)

    return vector(signs, vector), emit


@intrinsic
def sum_of(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, count = arguments[0], vector.count
        while (count := count // 2) >= 1:
            halves = [[*range(first, first + count)] for first in (0, count)]
            terms = builder.fadd(*(emit_shuffle(builder, terms, terms, half) for half in halves))
        return builder.extract_element(terms, INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(*arguments)
