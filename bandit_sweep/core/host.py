"""The part of a round that Python must do even when the rest is replayed as a CUDA graph.

A graph repeats device operations with the arguments that they had when it was captured. So whatever moves a
counter, or makes a number that changes from round to round, is a *host step*. See `engine/graphs.py`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from torch import Tensor

T = TypeVar("T")


class Listener(Protocol):
    def on_host(self, step: Callable[[], Any]) -> Any: ...

    def keep_alive(self, value: Any) -> None: ...


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)  # set while capturing a round


def on_host(step: Callable[[], T]) -> T | Tensor:
    """`step()`: None, a number or a tensor. In a captured round, a number comes as a float64 scalar tensor.

    `step` is called again before each replay, so it reads what changes from objects, not from locals.
    """
    capturing = listener.get()
    return step() if capturing is None else capturing.on_host(step)


def keep_alive(value: T) -> T:
    """For tensors from a cache: a graph knows only their addresses, and the cache may drop them."""
    if (capturing := listener.get()) is not None:
        capturing.keep_alive(value)
    return value
