"""How large a network may be. docs/agents.md states the limit on parameters."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from bandit_sweep.errors import InputError

WIDTH = 65_536
HIDDEN_LAYERS = 1_000
PARAMETERS = 500_000_000
TENSORS = 20_000  # of a module, which has no depth that could be asked for

_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn}


def check_layers(width: int, hidden_layers: int) -> None:
    if width > WIDTH:
        raise InputError(f"model.width={width}: the limit is {WIDTH:,}")
    if hidden_layers > HIDDEN_LAYERS:
        raise InputError(f"model.hidden_layers={hidden_layers}: the limit is {HIDDEN_LAYERS:,}")


def check_parameters(parameters: int, at_least: bool = False, advice: str = "") -> None:
    if parameters > PARAMETERS:
        counted = f"{'at least ' * at_least}{parameters:,} parameters"
        raise InputError(f"model: the network has {counted}, and the limit is {PARAMETERS:,}{advice}")


class WithinLimits(TorchFunctionMode):
    """Stops the building of a module before it allocates the tensor that would pass a limit.

    It counts the new tensors that are still alive, so a constructor's scratch work costs nothing.
    """

    numbers = tensors = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is Tensor.clone:  # as in a deep copy of a layer
            numbers = args[0].numel() if args[0].layout == torch.strided else None
        elif function in _FACTORIES:
            shape = kwargs.get("size", args[0] if args and isinstance(args[0], Sequence) else args)
            numbers = math.prod(map(int, shape))
        else:
            numbers = None
        if numbers is None:
            return function(*args, **kwargs)
        check_parameters(self.numbers + numbers, at_least=True)
        if self.tensors >= TENSORS:
            raise InputError(f"model: the module has too many layers: the limit is {TENSORS:,} tensors")
        result = function(*args, **kwargs)
        self._count(1, numbers)
        weakref.finalize(result.untyped_storage(), self._count, -1, -numbers)
        return result

    def _count(self, tensors: int, numbers: int) -> None:
        self.tensors += tensors
        self.numbers += numbers
