"""Runs a program of `instructions.py`, for one model after another.

A row of `code` is the instruction, four pairs (which base address, and the offset from it) for its result
and its operands, and then its numbers.
"""

import math
from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel, Pointer, helper, inlined
from bandit_sweep.models.kernels.instructions import BITS, BLOCK, INCREMENT, MULTIPLIERS, SHIFT, Op
from bandit_sweep.models.kernels.passes import copy, dot
from bandit_sweep.models.kernels.product import product, transpose
from bandit_sweep.models.kernels.simd import VECTOR, address, at, floats_at, integers_at, repeated, store

NUMBERS = 9  # the first column of `code` that holds an instruction's numbers
_F = np.float32
_ZERO, _ONE = _F(0), _F(1)


@Kernel
def run(
    code: Array, arguments: Array, bases: Array, x: tuple[int, ...], models: int, parts: int, keys: Array
) -> None:
    """A row of `arguments` is an address, and the bytes from one model to the next and one part to the next.

    If `x` has rows, the first argument holds the numbers of a part's, which are gathered into `bases[0]`. `x`
    is an address, the models a lane, the rows a lane, the rows a part and the numbers a row.
    """
    source, members, stored, size, features = x
    for model in range(models):
        for part in range(parts):
            rows = integers_at(arguments[0, 0] + model * arguments[0, 1] + part * arguments[0, 2])
            for i in range(size):
                row = at(floats_at(source), (model // members * stored + rows[i]) * features)
                copy(at(floats_at(bases[0]), i * features), row, features)
            for i in range(min(size, 1), len(arguments)):
                bases[i] = arguments[i, 0] + model * arguments[i, 1] + part * arguments[i, 2]
            for line in range(len(code)):
                _execute(at(address(code), line * code.shape[1]), address(bases), keys[model % len(keys)])


@helper
def _execute(line: Pointer, bases: Pointer, key: int) -> None:
    op, n = line[0], at(line, NUMBERS)
    out, a = at(floats_at(bases[line[1]]), line[2]), at(floats_at(bases[line[3]]), line[4])
    b, c = at(floats_at(bases[line[5]]), line[6]), at(floats_at(bases[line[7]]), line[8])
    if op == Op.COPY.value:
        for i in range(n[0]):
            for j in range(n[1]):
                _copy(at(out, i * n[4] + j * n[5]), at(a, i * n[8] + j * n[9]), n)
    elif op == Op.PRODUCT.value:
        product((out, n[2]), (a, n[3], n[4]), (b, n[5]), (c, n[6]), (n[0], n[1], n[2]), _F(-np.inf))
    elif op == Op.DOTS.value:
        for i in range(n[0]):
            for j in range(n[2]):
                out[i * n[2] + j] = c[i * n[6] + j] + dot(at(a, i * n[3]), at(b, j * n[5]), n[1])
    elif op == Op.GREATEST.value:
        for i in range(n[0]):
            most = a[i * n[1]]
            for j in range(1, n[1]):
                most = _maximum(most, a[i * n[1] + j])
            out[i] = most
    elif op == Op.GATHER.value or op == Op.SCATTER_ADD.value:
        _pick(op == Op.GATHER.value, out, a, b, n)
    elif op == Op.UNIFORM.value:
        start = _mixed(key)
        for i in range(n[0]):
            top_bits = np.int32(_mixed(start + (n[1] + i) * INCREMENT) >> (64 - BITS))
            out[i] = _F(top_bits) * _F(2.0**-BITS) + _F(0.5 + 2.0 ** -(BITS + 1))
    else:
        for i in range(0, n[0], BLOCK):
            _each(op, min(BLOCK, n[0] - i), at(out, i), at(a, i * n[1]), at(b, i * n[2]), at(c, i * n[3]))


@helper
def _copy(out: Pointer, source: Pointer, n: Pointer) -> None:
    """Along the last two axes."""
    rows, columns, out_row, out_step, row, step = n[2], n[3], n[6], n[7], n[10], n[11]
    if out_step == 1 and row == 1 and step > 1:
        transpose((out, out_row), (source, step), columns, rows)
        return
    for i in range(rows):
        into, line = at(out, i * out_row), at(source, i * row)
        if out_step == 1 and step == 1:
            copy(into, line, columns)
        elif out_step == 1 and step == 0 and columns >= VECTOR:
            for j in range(0, columns, VECTOR):
                store(at(into, min(j, columns - VECTOR)), repeated(line[0]))
        else:
            for j in range(columns):
                into[j * out_step] = line[j * step]


@helper
def _pick(gathers: bool, out: Pointer, values: Pointer, index: Pointer, n: Pointer) -> None:
    """An index that is out of range gives NaN, which fails its lane."""
    outer, choices, inner, picks = n[0], n[1], n[2], n[3]
    for i in range(outer):
        for pick in range((i * picks) * inner, (i + 1) * picks * inner, inner):
            for j in range(inner):
                is_valid = (index[pick + j] >= 0) & (index[pick + j] < choices)
                place = (i * choices + (np.int64(index[pick + j]) if is_valid else 0)) * inner + j
                if gathers:
                    out[pick + j] = values[place] if is_valid else _F(np.nan)
                else:
                    out[place] += values[pick + j] if is_valid else _F(np.nan)


@helper
def _each(op: int, count: int, out: Pointer, a: Pointer, b: Pointer, c: Pointer) -> None:
    """Each branch has its own loop, so that LLVM turns it into vector instructions."""
    if op == Op.ADD.value:
        for i in range(count):
            out[i] = a[i] + b[i]
    elif op == Op.SUB.value:
        for i in range(count):
            out[i] = a[i] - b[i]
    elif op == Op.MUL.value:
        for i in range(count):
            out[i] = a[i] * b[i]
    elif op == Op.DIV.value:
        for i in range(count):
            out[i] = a[i] / b[i]
    elif op == Op.MAXIMUM.value:
        for i in range(count):
            out[i] = _maximum(a[i], b[i])
    elif op == Op.MINIMUM.value:
        for i in range(count):
            out[i] = -_maximum(-a[i], -b[i])
    elif op == Op.LT.value:
        for i in range(count):
            out[i] = _ONE if a[i] < b[i] else _ZERO
    elif op == Op.LE.value:
        for i in range(count):
            out[i] = _ONE if a[i] <= b[i] else _ZERO
    elif op == Op.EQ.value:
        for i in range(count):
            out[i] = _ONE if a[i] == b[i] else _ZERO
    elif op == Op.WHERE.value:
        for i in range(count):
            if_true, if_false = b[i], c[i]
            out[i] = if_true if a[i] != _ZERO else if_false
    elif op == Op.ABS.value:
        for i in range(count):
            out[i] = abs(a[i])
    elif op == Op.SQRT.value:
        for i in range(count):
            out[i] = np.sqrt(a[i])
    elif op == Op.EXP.value:
        for i in range(count):
            out[i] = _exp(a[i])
    elif op == Op.SIGMOID.value:
        for i in range(count):
            out[i] = _ONE / (_ONE + _exp(-a[i]))
    elif op == Op.TANH.value:
        for i in range(count):
            out[i] = _tanh(a[i])
    elif op == Op.ERF.value:
        for i in range(count):
            out[i] = _erf(a[i])
    else:
        for i in range(count):
            out[i] = _from_the_c_library(op, a[i], b[i])


@inlined
def _from_the_c_library(op: int, a: Any, b: Any) -> Any:
    if op == Op.POW.value:
        return a**b
    if op == Op.TRUNC.value:
        return np.trunc(a)
    if op == Op.LOG.value:
        return np.log(a)
    if op == Op.LOG1P.value:
        return np.log1p(a)
    return np.sin(a) if op == Op.SIN.value else np.cos(a)


@inlined
def _maximum(a: Any, b: Any) -> Any:
    """NaN if either is."""
    return a if (a > b) | (a != a) else b


@inlined
def _exp(x: Any) -> Any:
    """2^k exp(r), with |r| <= ln(2) / 2, where seven terms of the series are as exact as float32."""
    bounded = x if x > _F(-87) else _F(-87)
    bounded = bounded if bounded < _F(88.7) else _F(88.7)
    k = np.floor(bounded * _F(1 / math.log(2)) + _F(0.5))
    r = bounded - k * _F(355 / 512) - k * _F(math.log(2) - 355 / 512)  # The first product is exact.
    tail = _F(1 / 24) + r * (_F(1 / 120) + r * (_F(1 / 720) + r * _F(1 / 5040)))
    series = _ONE + r * (_ONE + r * (_F(1 / 2) + r * (_F(1 / 6) + r * tail)))
    result = np.int32(_F(series).view(np.int32) + (np.int32(k) << 23)).view(np.float32)
    result = _ZERO if x < _F(-87) else result
    return result if x <= _F(88.7) else x * _F(np.inf)  # which is NaN for NaN


@inlined
def _tanh(x: Any) -> Any:
    """Near 0 the closed form would lose digits, so the series takes its place."""
    square = x * x
    series = x + x * square * (_F(-1 / 3) + square * (_F(2 / 15) + square * _F(-17 / 315)))
    closed = _ONE - _F(2) / (_exp(x + x) + _ONE)
    return series if square < _F(0.04) else closed


@inlined
def _erf(x: Any) -> Any:
    """Formula 7.1.26 of Abramowitz and Stegun, which errs by at most 1.5e-7."""
    t = _ONE / (_ONE + _F(0.3275911) * abs(x))
    tail = _F(1.421413741) + t * (_F(-1.453152027) + t * _F(1.061405429))
    size = _ONE - t * (_F(0.254829592) + t * (_F(-0.284496736) + t * tail)) * _exp(-x * x)
    return -size if x < _ZERO else size


@inlined
def _mixed(number: int) -> int:
    number = (number ^ (number >> SHIFT)) * MULTIPLIERS[0]
    return (number ^ (number >> SHIFT)) * MULTIPLIERS[1]
