"""The base of users' own environments. Public: see docs/own-environment.md."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

_Arrays = tuple[ArrayLike, ArrayLike, ArrayLike]


class Environment(ABC):
    """One run's problem, in plain NumPy.

    The constructor is given the settings in the environment's YAML file, and `rng` if it names it: a NumPy
    generator from which to draw what lasts for a run.
    """

    horizon: int = 1000  # rounds, unless `rounds` says otherwise
    arm_names: Sequence[str] | None = None  # for the report
    max_arms: int | None = None  # where each arm has its own context; None judges it from a sample of rounds
    scale_rewards: bool = True  # whether built-in agents see the rewards on a scale of about 0 to 1
    scale_contexts: bool = True  # whether they see the contexts standardised, unless those are of unit size

    @abstractmethod
    def round(self, t: int, rng: np.random.Generator) -> _Arrays | tuple[*_Arrays, Mapping[str, ArrayLike]]:
        """Round `t`, counted from 0, with all randomness from `rng`: the context, the means and the rewards.

        The context is [features] or [channels, height, width] if all arms share it, or else [arms, features].
        The others are [arms]: each arm's expected reward, and what it would pay this time.

        A fourth item is optional: a dict with each arm's `costs`, with `offered` (True or False for each
        arm), or with further numbers for each arm, of which the played arm's become columns of the results.
        """
