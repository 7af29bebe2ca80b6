"""Checkpoints without bookkeeping: an object's state is whatever tensors and counters it holds."""

from typing import Any, ClassVar

from torch import Tensor


class Stateful:
    """Saves every attribute but its settings and those named in `rebuilt`, or refuses: none is forgotten.

    Loading rebinds attributes, so keep no long-lived views of a saved tensor.
    """

    rebuilt: ClassVar[tuple[str, ...]] = ()  # by `start`, or by each `draw`; a subclass names only its own

    def state_dict(self) -> dict[str, Any]:
        skipped = {name for kind in type(self).__mro__ for name in vars(kind).get("rebuilt", ())}
        skipped.update(getattr(self, "__dataclass_fields__", ()))
        state = {name: value for name, value in vars(self).items() if name not in skipped}
        for name, value in state.items():
            if isinstance(value, Stateful):
                state[name] = value.state_dict()
            elif not isinstance(value, Tensor) and type(value) not in (int, float, bool, str, type(None)):
                raise TypeError(
                    f"{type(self).__name__}.{name} is a {type(value).__name__}, which cannot be saved: "
                    "keep it as a tensor, or name it in the class's `rebuilt` if `start` makes it again"
                )
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """`state` holds tensors that are already on this object's device."""
        for name, value in state.items():
            if isinstance(value, dict):
                getattr(self, name).load_state_dict(value)
            else:
                setattr(self, name, value)
