"""Checkpoints and policies without bookkeeping: an object's state is the tensors and counters it holds."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from bandit_sweep.core.lane_value import LaneValue
from bandit_sweep.errors import InputError

State = dict[str, Any]
Names = tuple[str, ...]
_PLAIN_TYPES = (int, float, bool, str, type(None))
_NO_LANES = "does not have the lanes on its first axis. If it is a constant, name it in the class's `rebuilt`"


def is_built_in(part: object) -> bool:
    """Whether its class is one of this package's."""
    return type(part).__module__.startswith("bandit_sweep.")


class Stateful:
    """Saves every attribute but its settings and those named in `rebuilt`, or refuses: none is forgotten.

    Loading rebinds attributes, so keep no long-lived views of a saved tensor.
    """

    rebuilt: ClassVar[Names] = ()  # by `start`, or by each `draw`; a subclass names only its own
    of_rows: ClassVar[Names] = ()  # those that hold rows, which a policy can do without
    learns = True  # False for a random stream, which a checkpoint keeps and a policy does not

    def state_dict(self) -> State:
        parts = self._parts().items()
        return {name: part.state_dict() if isinstance(part, Stateful) else part for name, part in parts}

    def load_state_dict(self, state: State) -> None:
        """`state` holds tensors that are already on this object's device."""
        for name, value in state.items():
            if isinstance(value, dict):
                getattr(self, name).load_state_dict(value)
            else:
                setattr(self, name, value)

    def lane_state(self, lane: int, lanes: int) -> State:
        """Views of what one lane has learnt. Its models or groups lie side by side along the first axis."""
        state = self._learnt_parts()
        for name, part in state.items():
            if isinstance(part, Stateful):
                state[name] = part.lane_state(lane, lanes)
            elif type(part) is LaneValue:
                state[name] = part.numbers[lane]
            elif isinstance(part, Tensor) and part.ndim:
                if len(part) % lanes:
                    raise TypeError(f"{type(self).__name__}.{name} {_NO_LANES}")
                state[name] = part.unflatten(0, (lanes, -1))[lane]
        return state

    def checked_state(self, state: State, path: str = "") -> State:
        """A `lane_state`, made ready for this object's `load_state_dict`. It must hold every learnt part."""
        own_parts = self._learnt_parts()
        require_keys(state, own_parts, path)
        checked: State = {}
        for name, value in state.items():
            own = own_parts.get(name)
            if value is None and name in self._named_in("of_rows"):
                continue
            if isinstance(own, Stateful):
                checked[name] = own.checked_state(value or {}, f"{path}{name}.")
            elif isinstance(own, Tensor):
                checked[name] = _with_room_of(own, value)
                if checked[name].shape[:1] != own.shape[:1]:
                    raise InputError(f"the policy holds only a part of {path}{name}, which {_NO_LANES}")
            elif not isinstance(value, dict):  # Otherwise it is a part that only the other lanes needed.
                checked[name] = value
        return checked

    def without_rows(self, state: State) -> State:
        """A `lane_state` with None for each part in `of_rows`. Loading leaves those as `start` made them."""
        parts, of_rows = self._parts().items(), self._named_in("of_rows")
        inner = {name: part for name, part in parts if isinstance(part, Stateful) and name in state}
        state = state | {name: part.without_rows(state[name]) for name, part in inner.items()}
        return state | dict.fromkeys(sorted(of_rows & state.keys()))

    def reseed(self, rng: np.random.Generator) -> None:
        """Start every random stream of one lane again, from `rng`."""
        for _, part in sorted(vars(self).items()):
            if isinstance(part, Stateful):
                part.reseed(rng)

    def _named_in(self, names: str) -> set[str]:
        """By this class or any of its bases."""
        return {name for kind in type(self).__mro__ for name in vars(kind).get(names, ())}

    def _parts(self) -> State:
        skipped = self._named_in("rebuilt").union(getattr(self, "__dataclass_fields__", ()))
        parts = {name: part for name, part in vars(self).items() if name not in skipped}
        for name, part in parts.items():
            if not isinstance(part, Tensor | Stateful) and type(part) not in _PLAIN_TYPES:
                raise TypeError(
                    f"{type(self).__name__}.{name} is a {type(part).__name__}, which cannot be saved: "
                    "keep what it learns in tensors, or name it in the class's `rebuilt` if it never changes"
                )
        return parts

    def _learnt_parts(self) -> State:
        """In this package, a name that begins with an underscore is made by `start` or `draw`."""
        return {
            name: part
            for name, part in self._parts().items()
            if getattr(part, "learns", True) and not (name.startswith("_") and is_built_in(self))
        }


def require_keys(state: State, names: Iterable[str], path: str = "") -> None:
    if missing := [f"{path}{name}" for name in names if name not in state]:
        raise InputError(
            f"the policy lacks {', '.join(missing)}, so a part of its agent would be untrained: the file is "
            "damaged, or the agent's class has changed since it was saved"
        )


def copied_to_cpu(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: copied_to_cpu(part) for name, part in value.items()}
    return value.to("cpu", copy=True).contiguous() if isinstance(value, Tensor) else value


def _with_room_of(own: Tensor, value: Tensor | float) -> Tensor:
    """A policy keeps only the filled rows, and a value on which the lanes agreed may be a number."""
    if not isinstance(value, Tensor):
        return torch.full_like(own, value)
    if own.ndim < 2 or own.shape[1] <= value.shape[1]:
        return value
    return torch.cat([value, value.new_zeros(len(value), own.shape[1] - value.shape[1], *value.shape[2:])], 1)
