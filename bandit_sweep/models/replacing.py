"""Puts other tensors in the place of those that a user's code gives to torch."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


class Replacing(TorchFunctionMode):
    def __init__(self, replacement: Callable[[Tensor, str], Tensor]) -> None:
        """`replacement` is given each tensor, and the name of the function that it was meant for."""
        super().__init__()
        self._replacement = replacement

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def replaced(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(replaced, value))
            return self._replacement(value, function.__name__) if isinstance(value, Tensor) else value

        return function(*replaced(args), **{name: replaced(one) for name, one in (kwargs or {}).items()})
