"""A formula in torch on small tensors, computed on the CPU by one kernel.

A formula is a function whose arguments are tensors of floats, numbers, booleans or None, and whose results
are a float64 tensor or a tuple of them. It reads nothing else that changes, and changes nothing. It may use
what `Traced` offers: arithmetic, sums and means along an axis, views, `stack` and `cat`.

It is called once for each set of shapes, on stand-ins that list what it does. Each number that it makes has a
*slot*, and a stand-in is a tensor of slots, so torch itself works out the views and the broadcasting.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, float32, float64

from bandit_sweep.models.kernels import formulas as kernels
from bandit_sweep.models.kernels.tensors import empty, ready

_MOST_SLOTS = 2**16  # With more, torch is as fast.
_TENSORS, _NUMBERS = 24, 4  # the most that a formula takes and gives
_VIEWS = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "expand_as", "unbind"}


class _TooLargeError(Exception):
    pass


class _Program:
    """The steps of `kernels.run`, for one formula and one set of shapes."""

    def __init__(self, formula: Callable[..., Any], kinds: tuple[Hashable, ...]) -> None:
        self._steps: list[Tensor] = []
        self._constants: dict[float, int] = {}  # their slots
        self._used = self._tensors = self._numbers = 0
        results = formula(*map(self._argument, kinds))
        self.is_tuple = isinstance(results, tuple)
        results = results if self.is_tuple else (results,)
        for index, result in enumerate(results, self._tensors):
            self._steps += [
                torch.tensor([kernels.WRITE, result.slots.numel(), index]),
                result.slots.flatten(),
            ]
        self.shapes = [tuple(result.shape) for result in results]
        if self._tensors + len(results) > _TENSORS or self._numbers > _NUMBERS:
            raise _TooLargeError
        self.no_tensors = (0,) * (_TENSORS - self._tensors - len(results))
        self.no_numbers = (0.0,) * (_NUMBERS - self._numbers)
        self._code, self._slots = torch.cat(self._steps), torch.zeros(self._used, dtype=float64)
        self._steps.clear()
        for constant, slot in self._constants.items():
            self._slots[slot] = constant
        self.addresses = self._code.data_ptr(), len(self._code), self._slots.data_ptr()

    def apply(self, operation: int, left: Any, right: Any) -> "Traced":
        operands = torch.broadcast_tensors(self.slots_of(left), self.slots_of(right))
        return self._step(operation, operands[0].shape, *(slots.flatten() for slots in operands))

    def slots_of(self, value: Any) -> Tensor:
        if isinstance(value, Traced):
            return value.slots
        if not isinstance(value, int | float):
            raise TypeError("a fused formula must take every tensor that it reads as an argument")
        if value not in self._constants:
            self._constants[value] = self._used
            self._used += 1
        return torch.tensor(self._constants[value])

    def _argument(self, kind: Any) -> Any:
        if kind is float:
            self._numbers += 1
            return self._step(kernels.READ_NUMBER, torch.Size(), torch.tensor([self._numbers - 1]))
        if isinstance(kind, tuple):
            self._tensors += 1
            reading = kernels.READ_FLOATS if kind[1] is float32 else kernels.READ_DOUBLES
            return self._step(reading, kind[0], torch.tensor([self._tensors - 1]))
        return kind

    def _step(self, operation: int, shape: torch.Size, *operands: Tensor) -> "Traced":
        first, count = self._used, shape.numel()
        if first + count > _MOST_SLOTS:
            raise _TooLargeError
        self._steps += [torch.tensor([operation, count, first]), *operands]
        self._used += count
        return Traced(self, torch.arange(first, self._used).view(shape))


def _binary(operation: int) -> tuple[Callable[..., "Traced"], Callable[..., "Traced"]]:
    return (
        lambda self, other: self.program.apply(operation, self, other),
        lambda self, other: self.program.apply(operation, other, self),
    )


def _unary(operation: int) -> Callable[..., "Traced"]:
    return lambda self: self.program.apply(operation, self, self)


class Traced:
    """Stands in for a tensor. Each method does what the tensor's does."""

    def __init__(self, program: _Program, slots: Tensor) -> None:
        self.program, self.slots, self.shape = program, slots, slots.shape

    __add__, __radd__ = _binary(kernels.ADD)
    __sub__, __rsub__ = _binary(kernels.SUBTRACT)
    __mul__, __rmul__ = _binary(kernels.MULTIPLY)
    __truediv__, __rtruediv__ = _binary(kernels.DIVIDE)
    sqrt, log, exp, abs = map(_unary, (kernels.ROOT, kernels.LOG, kernels.EXP, kernels.SIZE))

    def __neg__(self) -> Any:
        return -1 * self

    def __bool__(self) -> bool:
        raise TypeError("a fused formula cannot branch on a tensor or a number")

    def double(self) -> "Traced":
        return self

    def square(self) -> Any:
        return self * self

    def sigmoid(self) -> Any:
        return 1 / (1 + (-self).exp())

    def clamp(self, min: Any = None, max: Any = None) -> "Traced":
        raised = self if min is None else self.program.apply(kernels.LARGER, self, min)
        return raised if max is None else self.program.apply(kernels.SMALLER, raised, max)

    def sum(self, dim: int, keepdim: bool = False) -> Any:
        """Halves are added to each other, so a long axis takes few steps."""
        terms = self.slots.movedim(dim, 0)
        while (half := len(terms) // 2) > 0:
            sums = Traced(self.program, terms[:half]) + Traced(self.program, terms[half : 2 * half])
            terms = torch.cat([sums.slots, terms[2 * half :]])
        return Traced(self.program, terms.movedim(0, dim) if keepdim else terms[0])

    def mean(self, dim: int, keepdim: bool = False) -> Any:
        return self.sum(dim, keepdim) / self.shape[dim]

    def __getitem__(self, index: Any) -> "Traced":
        return Traced(self.program, self.slots[index])

    def __getattr__(self, name: str) -> Any:
        if name not in _VIEWS:
            raise AttributeError(f"a fused formula cannot use `{name}`: add it to `Traced`")

        def view(*arguments: Any) -> Any:
            plain = (each.slots if isinstance(each, Traced) else each for each in arguments)
            slots = getattr(self.slots.contiguous(), name)(*plain)
            return (
                tuple(Traced(self.program, part) for part in slots)
                if name == "unbind"
                else Traced(self.program, slots)
            )

        return view

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any, options: Any = None) -> Any:
        if function in (torch.stack, torch.cat):
            parts, *axis = arguments
            return Traced(parts[0].program, function([part.slots for part in parts], *axis, **options or {}))
        if function in (torch.zeros_like, torch.ones_like):
            program, shape = arguments[0].program, arguments[0].shape
            return Traced(program, program.slots_of(int(function is torch.ones_like)).expand(shape))
        return NotImplemented


@functools.lru_cache(maxsize=32)
def _program(formula: Callable[..., Any], kinds: tuple[Hashable, ...]) -> _Program | None:
    try:
        return _Program(formula, kinds)
    except _TooLargeError:
        return None


def computed(formula: Callable[..., Any], *arguments: Any) -> Any:
    """`formula(*arguments)`"""
    kinds: list[Hashable] = []
    tensors, numbers = [], []
    for argument in arguments:
        if isinstance(argument, Tensor):
            dtype = float32 if argument.dtype is float32 else float64
            kinds.append((argument.shape, dtype))
            tensors.append(ready(argument, dtype))
        elif argument is None or isinstance(argument, bool):
            kinds.append(argument)
        else:
            kinds.append(float)
            numbers.append(float(argument))
    program = _program(formula, tuple(kinds))
    if program is None:
        return formula(*arguments)
    results = [empty(shape, float64) for shape in program.shapes]
    addresses = *map(Tensor.data_ptr, tensors + results), *program.no_tensors
    kernels.run(*program.addresses, addresses, (*numbers, *program.no_numbers))
    return tuple(results) if program.is_tuple else results[0]
