"""The base of users' own environments. Public: see docs/own-environment.md."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike


class Environment(ABC):
    """One run's problem, in plain NumPy.

    The constructor is given the settings in the environment's YAML file, and `rng` if it names it: a NumPy
    generator from which to draw what lasts for a run.
    """

    horizon: int = 1000  # rounds, unless `rounds` says otherwise
    max_arms: int | None = None  # where each arm has its own context; None judges it from a sample of rounds
    scale_rewards: bool = True  # whether built-in agents see the rewards on a scale of about 0 to 1
    scale_contexts: bool = True  # whether they see the contexts standardised, unless those are of unit size

    @abstractmethod
    def round(self, t: int, rng: np.random.Generator) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """Round `t`, counted from 0, with all randomness from `rng`: the context, the means and the rewards.

        The context is [features] or [channels, height, width] if all arms share it, or else [arms, features].
        The others are [arms]: each arm's expected reward, and what it would pay this time.
        """
