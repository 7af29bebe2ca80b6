"""The base of users' own agents. Public: see docs/own-agent.md."""

import reprlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.evaluations import RESERVED_NAMES

RECORDED = "_recorded_values"  # the attribute in which they wait for the adapter


@dataclass(frozen=True)
class Context:
    """What one round shows."""

    x: NDArray[np.float32]  # shared by all arms: `problem.shape`; per arm: [arms, features]
    arms: NDArray[np.int64]  # the arms on offer
    per_arm: bool

    def of(self, arm: int) -> NDArray[np.float32]:
        """The context that goes with `arm`, whichever the kind."""
        return self.x[arm] if self.per_arm else self.x


class Agent(ABC):
    """One run of an algorithm, in plain NumPy or torch.

    The constructor is given the settings in the agent's YAML file, and whichever of these it names:

    - `problem`, with `arms`, `features`, `shape`, `per_arm` and `rounds`;
    - `rng`, a NumPy generator that follows from the run's seed, as the global generators do too;
    - `network`, the built-in network and trainer, as `model` and `update` configure them.

    With `state_dict()` and `load_state_dict(state)`, an interrupted run carries on where it stopped.
    """

    scaled_rewards = False  # True: `update` is given rewards as the built-in agents are, about 0 to 1
    scaled_contexts = False  # True: it is shown an `Environment`'s contexts as the built-in agents are

    @abstractmethod
    def select(self, context: Context) -> Any:
        """One of `context.arms`. Learn nothing here: replay asks about many events that are then dropped."""

    @abstractmethod
    def update(self, context: Context, arm: int, reward: float) -> None:
        """Learn from a round. Where feedback is held back, further choices have been made since."""

    def record(self, /, **values: Any) -> None:
        """Add numbers to the results of the round that `select` or `update` was called for, as columns."""
        for name, value in values.items():
            if name in RESERVED_NAMES:
                raise ValueError(
                    f"record({name}=...): the results have their own {name}; choose another name"
                )
            number = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
            if number.size != 1 or number.dtype.kind not in "biuf":
                raise ValueError(f"record({name}={reprlib.repr(value)}): should be one number")
            vars(self).setdefault(RECORDED, {})[name] = float(number.item())
