"""A user's agent may change a setting as it plays, as in `self.epsilon *= 0.99`. That is then state."""

import copy
import dataclasses
from typing import Any

from bandit_sweep.core.state import State


class GivenSettings:
    """The numbers that an agent and its `training` were built with, by their dotted names."""

    def __init__(self, agent: Any) -> None:
        owners = {"": agent}
        if dataclasses.is_dataclass(getattr(agent, "training", None)):
            # The copies of one agent that are fitted to a log's folds would otherwise share it.
            owners["training."] = agent.training = copy.copy(agent.training)
        self._places = {
            prefix + name: (owner, name)
            for prefix, owner in owners.items()
            for name in getattr(owner, "__dataclass_fields__", ())
            if isinstance(getattr(owner, name, None), int | float)
        }
        self.given = {key: getattr(*place) for key, place in self._places.items()}

    def changed(self) -> State:
        present = {key: getattr(*place) for key, place in self._places.items()}
        return {key: value for key, value in present.items() if value is not self.given[key]}

    def take_from(self, state: State) -> State:
        """Sets those that `state` holds, and returns the rest of it."""
        for key in state.keys() & self._places:
            setattr(*self._places[key], state[key])
        return {key: value for key, value in state.items() if key not in self._places}
