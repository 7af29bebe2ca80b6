"""Writes the instructions for copies, elementwise operations, sums and products of tensors.

The tensors only stand for their memory and layout. Just those that do not depend on the function's arguments
have values that count: they become the program's constants.
"""

import math
from typing import Any

import torch
from torch import Tensor

from bandit_sweep.models.kernels.instructions import (
    BLOCK,
    COPY_AXES,
    Instruction,
    NotCompilableError,
    Op,
    Place,
)

_VECTOR = 16  # `Op.PRODUCT` is fast from so many columns on
_FEW_ROWS, _FEW_COLUMNS = 8, 3  # for fewer, a transposition costs more than `Op.PRODUCT` gains


class Writer:
    def __init__(self, arguments: list[Tensor]) -> None:
        self.instructions: list[Instruction] = []
        self.memories: list[Tensor | int] = []  # a constant's values, or else the memory's size
        self._variables: dict[int, tuple[int, Tensor]] = {}  # by address; the tensor keeps that address taken
        self._scalars: dict[str, Place] = {}
        for argument in arguments:  # Each has a number of its own, though empty ones share an address.
            self._declare(argument)

    def varies(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.untyped_storage().data_ptr() in self._variables

    def before_writing_into(self, tensor: Tensor) -> None:
        """A constant that is written into becomes a variable, which starts from its present values."""
        if not self.varies(tensor):
            whole = tensor.as_strided((_size_of_memory(tensor),), (1,), 0)
            self.copy(whole, whole.clone())

    def copy(self, result: Tensor, source: Tensor) -> None:
        if not self.varies(source):
            source = source.contiguous()
        place = self._read(source)
        axes = sorted(zip(result.stride(), source.expand(result.shape).stride(), result.shape, strict=True))
        merged: list[list[int]] = []  # from the innermost axis outwards
        for stride, source_stride, size in (axis for axis in axes if axis[2] != 1):
            if merged and [stride, source_stride] == [step * merged[-1][0] for step in merged[-1][1:]]:
                merged[-1][0] *= size
            else:
                merged.append([size, stride, source_stride])
        if len(merged) > COPY_AXES:
            raise NotCompilableError(f"a copy along {len(merged)} axes")
        columns = zip(*reversed(merged + [[1, 1, 1]] * (COPY_AXES - len(merged))), strict=True)
        self._write(Op.COPY, result, [place], [number for column in columns for number in column])

    def elementwise(self, op: Op, result: Tensor, *operands: Any) -> None:
        """`result` is dense. An operand that is laid out otherwise is first copied."""
        places, steps = [], []
        for operand in operands:
            is_scalar = not self.varies(operand) and _is_one_number(operand)
            places.append(self._scalar(operand) if is_scalar else self._read(self._like(result, operand)))
            steps.append(int(not is_scalar))
        self._write(op, result, places, [result.numel(), *steps])

    def product(self, result: Tensor, a: Tensor, b: Tensor, first: Tensor | None = None) -> None:
        """result = first + a b, for matrices."""
        (rows, terms), columns = a.shape, b.shape[1]
        a, b = (one if self.varies(one) else one.contiguous() for one in (a, b))
        is_thin = rows < _FEW_ROWS or (columns < _VECTOR and (rows < _VECTOR or columns < _FEW_COLUMNS))
        in_dots = a.stride(1) == b.stride(0) == 1 and terms > 1 and is_thin
        fits_better = a.stride(0) == 1 and terms >= 2 * _VECTOR and _padding(columns) > 1.2 * _padding(rows)
        if not in_dots and rows >= _VECTOR and (columns < _VECTOR or fits_better):
            first = None if first is None else first.expand(rows, columns).T
            return self.product(result.T, b.T, a.T if a.stride(0) == 1 else self._contiguous(a.T), first)
        if not result.is_contiguous():
            self.product(whole := torch.empty(rows, columns), a, b, first)
            return self.copy(result, whole)
        if not in_dots and b.stride(1) != 1 and columns > 1:
            b = self._contiguous(b)
        first = torch.zeros(columns) if first is None else first
        if (
            first.shape[-1:] != (columns,)
            or first.stride(-1) != 1
            or not (self.varies(first) or first.ndim == 1)
        ):
            first = self._like(result, first)
        numbers = rows, terms, columns, *a.stride(), b.stride(int(in_dots)), first.expand(rows, -1).stride(0)
        self._write(Op.DOTS if in_dots else Op.PRODUCT, result, [*map(self._read, (a, b, first))], numbers)

    def reduce(self, name: str, result: Tensor, x: Tensor, dims: Any = None) -> None:
        """`name` is sum or amax. A sum is a product with ones."""
        reduced = sorted(dim % x.ndim for dim in dims) if dims and x.ndim else list(range(x.ndim))
        x = x.permute([dim for dim in range(x.ndim) if dim not in reduced] + reduced)
        rows, count = result.numel(), x.numel() // result.numel()
        whole = result if result.is_contiguous() else torch.empty(result.shape)
        try:
            matrix = x.view(rows, count)
        except RuntimeError:  # Its strides allow no such view.
            matrix = self._contiguous(x).view(rows, count)
        if count == 1:
            self.copy(whole.view(rows, 1), matrix)
        elif name == "sum":
            self.product(whole.view(rows, 1), matrix, torch.ones(count, 1))
        else:
            self._write(Op.GREATEST, whole, [self._read(self._contiguous(matrix))], [rows, count])
        if whole is not result:
            self.copy(result, whole)

    def pick(self, result: Tensor, x: Tensor, dim: int, index: Tensor, values: Tensor | None = None) -> None:
        """`gather`, or with `values` `scatter_add`."""
        dim %= x.ndim
        before, after = x.shape[:dim], x.shape[dim + 1 :]
        if index.shape != (*before, index.shape[dim], *after) or not result.is_contiguous():
            raise NotCompilableError("an index for only a part of a tensor")
        if values is not None:
            self.copy(result, x)
        operands = [
            self._read(self._contiguous(one))
            for one in (x if values is None else values.view(index.shape), index)
        ]
        numbers = math.prod(before), x.shape[dim], math.prod(after), index.shape[dim]
        self._write(Op.GATHER if values is None else Op.SCATTER_ADD, result, operands, numbers)

    def uniforms(self, result: Tensor, first: int) -> None:
        self._write(Op.UNIFORM, result, [], [result.numel(), first])

    def _contiguous(self, tensor: Tensor) -> Tensor:
        return self._like(torch.empty(tensor.shape), tensor)

    def _like(self, model: Tensor, operand: Tensor) -> Tensor:
        """`operand`, in the dense layout of `model`."""
        strides = zip(model.stride(), operand.expand(model.shape).stride(), model.shape, strict=True)
        if self.varies(operand) and all(wanted == has or size == 1 for wanted, has, size in strides):
            return operand.expand(model.shape)
        copied = torch.empty_like(model, dtype=torch.float32)
        self.copy(copied, operand)
        return copied

    def _write(self, op: Op, result: Tensor, operands: list[Place], numbers: Any) -> None:
        if result.dtype not in (torch.float32, torch.bool, torch.int64):
            raise NotCompilableError(f"a tensor of {result.dtype}")
        self.instructions.append(Instruction(op, self._variable(result), tuple(operands), tuple(numbers)))

    def _read(self, tensor: Tensor) -> Place:
        """A constant is contiguous."""
        return self._variable(tensor) if self.varies(tensor) else self._constant(tensor)

    def _variable(self, tensor: Tensor) -> Place:
        if not self.varies(tensor):
            self._declare(tensor)
        return Place(self._variables[tensor.untyped_storage().data_ptr()][0], int(tensor.storage_offset()))

    def _declare(self, tensor: Tensor) -> None:
        self._variables[tensor.untyped_storage().data_ptr()] = len(self.memories), tensor
        self.memories.append(_size_of_memory(tensor))

    def _constant(self, values: Tensor) -> Place:
        self.memories.append(values.detach().to(torch.float32, copy=True).flatten())
        return Place(len(self.memories) - 1)

    def _scalar(self, value: Any) -> Place:
        number = float(value.flatten()[0] if isinstance(value, Tensor) else value)
        if number.hex() not in self._scalars:
            self._scalars[number.hex()] = self._constant(torch.full((BLOCK,), number, dtype=torch.float64))
        return self._scalars[number.hex()]


def _padding(columns: int) -> float:
    """The factor by which whole vectors add to a product's work."""
    return math.ceil(columns / _VECTOR) * _VECTOR / columns


def _size_of_memory(tensor: Tensor) -> int:
    return math.ceil(tensor.untyped_storage().nbytes() / tensor.element_size())


def _is_one_number(value: Any) -> bool:
    return not isinstance(value, Tensor) or bool((value == value.flatten()[0]).all())
