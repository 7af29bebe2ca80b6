"""A recorded function, laid out in memory for the kernel."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.models.kernels import program as kernel
from bandit_sweep.models.kernels.instructions import COPY_AXES, Instruction, NotCompilableError, Place
from bandit_sweep.models.programs.pruning import needed, without_repeats
from bandit_sweep.models.programs.recorder import Recorder

_ALIGNMENT = 16  # floats
_NO_KEYS = np.zeros(1, np.int64)


class Gathered(NamedTuple):
    """Some rows for each model, of its lane's."""

    x: Tensor  # [lanes, stored, *shape], contiguous float32
    rows: Tensor  # [models, size]


class Program:
    """`function(uniforms, *arguments)` reads some tensors, and writes its results into the `written` ones.

    Its operations must follow from the shapes of the `examples` alone. Raises NotCompilableError.
    """

    def __init__(self, function: Callable[..., None], examples: list[Tensor], written: set[int]) -> None:
        arguments = [example.clone() for example in examples]
        with Recorder(arguments) as recorder:
            function(recorder.uniforms, *arguments)
        instructions, memories = recorder.writer.instructions, recorder.writer.memories
        if {one.result.memory for one in instructions} & (set(range(len(arguments))) - written):
            raise NotCompilableError("it changes its inputs")
        instructions = needed(without_repeats(instructions, memories, len(arguments)), written)
        self._memory, starts = _laid_out(instructions, memories, len(arguments))

        def located(place: Place) -> tuple[int, int]:
            """The program's own memory is the base address after the arguments'."""
            return (len(arguments), starts[place.memory] + place.offset) if place.memory in starts else place

        self._code = np.zeros((len(instructions), kernel.NUMBERS + 3 * COPY_AXES), np.int64)
        for line, (op, result, operands, numbers) in zip(self._code, instructions, strict=True):
            places = [number for place in (result, *operands) for number in located(place)]
            line[: 1 + len(places)] = op, *places
            line[kernel.NUMBERS : kernel.NUMBERS + len(numbers)] = numbers
        self._bases = np.full(len(arguments) + 1, self._memory.data_ptr(), np.int64)
        self._gathered = arguments[0].detach()

    def __call__(self, arguments: list[Tensor], models: int) -> None:
        """Runs it for each model. `arguments` are [models or 1, ...], and contiguous within a model."""
        places = np.array(list(map(_of_each_model, arguments)), np.int64)
        kernel.run(self._code, places, self._bases, (0, 1, 0, 0, 0), models, 1, _NO_KEYS)

    def on_rows(
        self,
        x: Gathered,
        of_model: list[Tensor],
        of_rows: list[Tensor],
        parts: tuple[int, int, int],
        keys: Tensor | None,
    ) -> None:
        """Runs it for each model, on each of some `parts` of the rows: their first row, size and count.

        `of_model` are [models or 1, ...], and `of_rows` are [models, rows, ...]. Each model's are contiguous.
        """
        (first, size, count), models, (lanes, stored, *_) = parts, x.rows.shape[0], x.x.shape

        def moving(tensor: Tensor) -> tuple[int, int, int]:
            model, row = (stride * tensor.element_size() for stride in tensor.stride()[:2])
            return tensor.data_ptr() + first * row, model, size * row

        arguments = np.array(
            [moving(x.rows), *map(_of_each_model, of_model), *map(moving, of_rows)], np.int64
        )
        self._bases[0] = self._gathered.data_ptr()
        source = x.x.data_ptr(), models // lanes, stored, size, self._gathered.numel() // size
        each_key = _NO_KEYS if keys is None else keys.numpy().ravel()
        kernel.run(self._code, arguments, self._bases, source, models, count, each_key)


def as_argument(tensor: Tensor) -> Tensor:
    """In float32, and contiguous within each model."""
    tensor = tensor if tensor.dtype is torch.float32 else tensor.float()
    return tensor if tensor.is_contiguous() or tensor[0].is_contiguous() else tensor.contiguous()


def _of_each_model(tensor: Tensor) -> tuple[int, int, int]:
    return tensor.data_ptr(), 4 * tensor.stride(0) if tensor.shape[0] > 1 else 0, 0


def _laid_out(
    instructions: list[Instruction], memories: list[Tensor | int], arguments: int
) -> tuple[Tensor, dict[int, int]]:
    """The program's memory, and where each constant and temporary starts.

    A temporary takes the place of the last one of its size that is done with, which is still in the cache.
    """
    used = [[p.memory for p in (one.result, *one.operands) if p.memory >= arguments] for one in instructions]
    last_use = {memory: line for line, numbers in enumerate(used) for memory in numbers}
    starts: dict[int, int] = {}
    free, end = defaultdict[int, list[int]](list), 0
    for line, numbers in enumerate(used):
        for number in dict.fromkeys(numbers):
            held = memories[number]
            if number in starts:
                continue
            if isinstance(held, int) and free[held]:
                starts[number] = free[held].pop()
            else:
                size = held if isinstance(held, int) else len(held)
                starts[number], end = end, end + size + -size % _ALIGNMENT
        for number in dict.fromkeys(numbers):
            if isinstance(held := memories[number], int) and last_use[number] == line:
                free[held].append(starts[number])
    whole = torch.zeros(end + _ALIGNMENT, dtype=torch.float32)
    for number, start in starts.items():
        if isinstance(held := memories[number], Tensor):
            whole[start : start + len(held)] = held
    return whole, starts
