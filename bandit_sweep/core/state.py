"""Checkpoints without bookkeeping: an object's state is whatever tensors and counters it holds."""

from typing import Any

import torch


class Stateful:
    """Saves every attribute that is a tensor, a number or itself `Stateful`, so none can be forgotten.

    Loading rebinds attributes, so keep no long-lived views of a saved tensor.
    """

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Stateful):
                state[name] = value.state_dict()
            elif isinstance(value, torch.Tensor | int | float):
                state[name] = value
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """`state` holds tensors that are already on this object's device."""
        for name, value in state.items():
            if isinstance(value, dict):
                getattr(self, name).load_state_dict(value)
            else:
                setattr(self, name, value)
