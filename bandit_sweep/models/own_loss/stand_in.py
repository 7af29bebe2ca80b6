"""An instance of an agent's class that has one lane, and tells of all that is read from it."""

import inspect
import itertools
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lane_value import LaneValue
from bandit_sweep.core.lanes import Draws, Lanes
from bandit_sweep.models.kernels.instructions import NotCompilableError

_METHODS = FunctionType, property, cached_property, staticmethod, classmethod
_VALUES_IN_PYTHON = {"numpy", "tolist", "__array__", "__repr__", "__format__"}

# From a key, and a function that gives a tensor of all lanes in any training step, that of one lane.
Lookup = Callable[[Hashable, Callable[[Any], Tensor]], Tensor]


def stand_in_for(agent: Any, lookup: Lookup, read: dict[str, None]) -> Any:
    """The names of the tensors and the numbers that are read are added to `read`."""
    draws = itertools.count()

    def of_one_lane(name: str, value: Any) -> Any:
        if isinstance(value, Draws):
            return lambda *shape: lookup(("draw", next(draws)), lambda _: getattr(agent, name)(*shape))
        if isinstance(value, Lanes):
            return replace(value, seeds=value.seeds[:1])
        if value is agent.network:
            return SimpleNamespace(width=value.width, outputs=value.outputs)
        read[name] = None
        if type(value) is LaneValue:  # A tensor with no axis combines with others as a number does.
            column = torch.tensor(value.numbers)[:, None]
            return lookup(("agent", name), lambda _: column).view(())
        if isinstance(value, Tensor) and value.ndim and len(value) == len(agent.lanes):
            return lookup(("agent", name), lambda _: getattr(agent, name))
        if isinstance(value, Tensor):  # All lanes share it.
            return lookup(("agent", name), lambda _: getattr(agent, name)[None]).squeeze(0)
        if not _is_plain(value):
            raise NotCompilableError(f"it reads {name}")
        return value

    def attribute(stand_in: Any, name: str) -> Any:
        if name == "learnt":  # The network gives those of the lane that is being differentiated.
            return agent.learnt
        if name.startswith("__") or isinstance(inspect.getattr_static(agent, name, None), _METHODS):
            return object.__getattribute__(stand_in, name)
        return of_one_lane(name, getattr(agent, name))

    def refuse(*_: Any) -> None:
        raise NotCompilableError("it changes the agent")

    methods = {"__getattribute__": attribute, "__setattr__": refuse}
    return object.__new__(type(type(agent).__name__, (type(agent),), methods))


class WithoutValues(TorchFunctionMode):
    """Refuses the ways to read a tensor that no operator stands for, and that a recording would miss."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ in _VALUES_IN_PYTHON:
            raise NotCompilableError(function.__name__)
        return function(*args, **kwargs or {})


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | Problem | None)
