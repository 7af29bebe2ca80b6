"""What a user's class is given for a setting in which its lanes differ: a stand-in for a plain number.

Arithmetic with numbers is done for each lane. Arithmetic with a tensor gives each lane's value to its own
place on the first axis, in the dtype that a number would take. Any other use is refused, and the pack is then
played in parts (`sweep/worker/watched_game.py`). To this package's code it is a float64 tensor [lanes, 1].
"""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
# The functions of torch that take a tensor wherever they take a number, without their underscores.
_ELEMENTWISE = {
    *_BINARY,
    *_COMPARISONS,
    *(side + name for side in "ir" for name in _BINARY),
    *("clamp", "clip", "clamp_min", "clamp_max"),
    *("div", "divide", "multiply", "subtract", "true_divide", "floor_divide", "remainder", "where", "lerp"),
}
_PASSED_THROUGH = ("torch.", "numpy.", __name__, "bandit_sweep.core.per_lane")

Place = tuple[str, int, Any]  # a file, a line, and the columns of an expression


class UnshareableError(Exception):
    """Lanes that differ in these `keys` cannot play as one computation. With none, no two lanes can."""

    def __init__(self, keys: Iterable[str], cause: str) -> None:
        super().__init__(cause)
        self.keys = sorted(keys)


@dataclass
class Uses:
    """What the user's code has done with the settings of one game."""

    device: torch.device
    keys: set[str] = field(default_factory=set)  # those that differ
    # For the calls that led to a tensor, its axes and the keys: each number of rows that it had for a lane.
    met: dict[tuple[tuple[Place, ...], int, frozenset[str]], set[int]] = field(default_factory=dict)
    news: bool = False  # whether there is more in `met`, or a refusal, since this was cleared
    refusal: UnshareableError | None = None  # the first, as the user's code may catch it


class LaneValue(Tensor):
    """It has no storage, so nothing in torch can read it unnoticed."""

    numbers: Sequence[Any]
    keys: frozenset[str]  # the settings from which it was computed
    uses: Uses

    def __new__(cls, numbers: Sequence[Any], keys: frozenset[str], uses: Uses) -> Self:
        value: Any = Tensor._make_wrapper_subclass(
            cls, (len(numbers), 1), dtype=torch.float64, device=uses.device
        )
        value.numbers, value.keys, value.uses = numbers, keys, uses
        return value

    def __init__(self, *_: Any) -> None:
        pass

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance(value, float)` must take the branch that a number would."""
        return type(self.numbers[0])

    def __repr__(self) -> str:  # type: ignore[override]
        return f"one of {list(self.numbers)} in each lane"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if not _users_calls():
            return np.array(self.numbers, dtype or np.float64)[:, None]
        return _conversion(np.array, "needs it as one number")(self, dtype)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            self.refuse(f"gives it to NumPy's {function.__name__}")
        return self.for_each_lane(function, operands)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__.strip("_"), kwargs or {}
        operands = [*args, *kwargs.values()]
        tensors = [one for one in operands if isinstance(one, Tensor) and type(one) is not cls and one.ndim]
        if tensors and name in _ELEMENTWISE:
            dtype = functools.reduce(torch.promote_types, (one.dtype for one in tensors))
            widest = max(tensors, key=lambda one: (one.ndim, one.shape[0]))

            def convert(one: Any) -> Any:
                return one.beside(widest, dtype) if type(one) is cls else one
        else:
            if _users_calls():
                _first_in(operands).refuse(f"gives it to {func.__name__}, which takes one number")
            convert = _as_tensors
        return func(*map(convert, args), **{key: convert(one) for key, one in kwargs.items()})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any, kwargs: Any = None) -> Any:  # type: ignore[override]
        _first_in([*args, *(kwargs or {}).values()]).refuse("makes a tensor of it")

    def beside(self, data: Tensor, dtype: torch.dtype | None = None, of_models: bool = False) -> Tensor:
        """Shaped to be combined with `data`. With `of_models`, a lane may have several rows, side by side."""
        calls, lanes = _users_calls(), len(self.numbers)
        rows, odd = divmod(data.shape[0] if data.ndim else 0, lanes)
        if odd or not rows or (calls and rows > 1 and lanes > 1 and not of_models):
            self.refuse(
                f"combines it with a tensor of shape {list(data.shape)}, whose first axis is not the {lanes} "
                "lanes"
            )
        if calls and rows not in (seen := self.uses.met.setdefault((calls, data.ndim, self.keys), set())):
            seen.add(rows)
            self.uses.news = True
        dtype = dtype or data.dtype
        if not dtype.is_floating_point:
            dtype = torch.result_type(torch.empty(1, dtype=dtype), self.numbers[0])
        column = torch.tensor(self.numbers, dtype=dtype).to(data.device, non_blocking=True)
        return (column.repeat_interleave(rows) if rows > 1 else column).view(-1, *[1] * (data.ndim - 1))

    def for_each_lane(self, function: Callable[..., Any], operands: Sequence[Any]) -> "LaneValue":
        keys = self.keys.union(*(one.keys for one in operands if type(one) is LaneValue))
        columns = [one.numbers if type(one) is LaneValue else itertools.repeat(one) for one in operands]
        try:
            numbers = list(map(function, *columns))
        except Exception as error:
            self.refuse(f"raises {type(error).__name__} with one of its values")
        if not set(map(type, numbers)) <= {float, int, bool}:
            if not all(isinstance(one, np.floating | np.integer | np.bool_) for one in numbers):
                self.refuse("combines it with something that is neither a number nor a tensor")
            numbers = [one.item() for one in numbers]
        return LaneValue(numbers, keys, self.uses)

    def refuse(self, cause: str) -> NoReturn:
        calls = _users_calls()
        error = UnshareableError(self.keys, f"{located(calls[0]) if calls else 'its base'} {cause}")
        self.uses.refusal, self.uses.news = self.uses.refusal or error, True
        raise error


def located(place: Place) -> str:
    return f"{place[0]}, line {place[1]},"


def _users_calls() -> tuple[Place, ...]:
    """The calls in the user's code that led here, innermost first. None, if this package is the caller."""
    frame: FrameType | None = sys._getframe(1)
    calls = []
    while frame:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith(_PASSED_THROUGH):
            if module.startswith("bandit_sweep."):
                break
            calls.append(_place(frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(calls)


@functools.lru_cache(4096)
def _place(code: CodeType, offset: int) -> Place:
    """The instruction itself would not do: Python moves a call to another once it has been made often."""
    line, *columns = next(itertools.islice(code.co_positions(), offset // 2, None))
    return code.co_filename, line or 0, tuple(columns)


def _first_in(operands: Iterable[Any]) -> LaneValue:
    flat = (one for part in operands for one in (part if isinstance(part, list | tuple) else [part]))
    return next(one for one in flat if type(one) is LaneValue)


def _as_tensors(one: Any) -> Any:
    if type(one) is LaneValue:
        return torch.tensor(one.numbers, dtype=torch.float64).to(one.uses.device, non_blocking=True)[:, None]
    return type(one)(map(_as_tensors, one)) if type(one) in (list, tuple) else one


def _operator(function: Callable[..., Any], order: int = 1) -> Callable[..., Any]:
    def method(self: LaneValue, *others: Any) -> Any:
        if others and isinstance(data := others[0], Tensor) and type(data) is not LaneValue:
            if data.ndim or data.requires_grad:
                return function(*(self.beside(data), data)[::order])
            others = (data.item(),)
        return self.for_each_lane(function, (self, *others)[::order])

    return method


def _conversion(function: Callable[..., Any], cause: str) -> Callable[..., Any]:
    def method(self: LaneValue, *arguments: Any, **options: Any) -> Any:
        results = [function(one, *arguments, **options) for one in self.numbers]
        return results[0] if results.count(results[0]) == len(results) else self.refuse(cause)

    return method


for _name in _BINARY:
    _function = getattr(operator, f"__{_name}__")
    for _side, _order in ("", 1), ("i", 1), ("r", -1):  # Like a number, it never changes in place.
        setattr(LaneValue, f"__{_side}{_name}__", _operator(_function, _order))
for _name in (*_COMPARISONS, "neg", "pos", "abs"):
    setattr(LaneValue, f"__{_name}__", _operator(getattr(operator, _name)))
for _function in (float, int, round, hash, str, format, operator.index, math.floor, math.ceil):
    setattr(LaneValue, f"__{_function.__name__}__", _conversion(_function, "needs it as one number"))
LaneValue.__bool__ = _conversion(bool, "branches on it")  # type: ignore[method-assign]
