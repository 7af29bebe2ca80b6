"""One round of a user's environment, held to what `Environment.round` promises."""

import reprlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.errors import InputError

_PARTS = {"the context": np.float32, "the means": np.float64, "the rewards": np.float64}


class Round(NamedTuple):
    x: NDArray[np.float32]
    means: NDArray[np.float64]
    rewards: NDArray[np.float64]

    @property
    def per_arm(self) -> bool:
        return self.x.ndim == 2

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one context."""
        return self.x.shape[self.per_arm :]


def checked(returned: Any, first: Round | None) -> Round:
    """A copy of what was returned, which must be of the same kind as the `first` round."""
    if not isinstance(returned, tuple | list) or len(returned) != len(_PARTS):
        raise InputError(
            f"should return the context, the means and the rewards, not {reprlib.repr(returned)}"
        )
    x, means, rewards = one = Round(*map(_numbers, _PARTS, returned))
    if not (x.size and 1 <= x.ndim <= 3):
        raise InputError(f"the context has shape {x.shape}; it should be [features] or [arms, features]")
    if means.ndim != 1 or not means.size or rewards.shape != means.shape:
        shapes = f"the means have shape {means.shape} and the rewards {rewards.shape}"
        raise InputError(f"{shapes}; both should be [arms], with a number for each arm")
    if one.per_arm and len(x) != len(means):
        raise InputError(
            f"the context has shape {x.shape}, a row for each arm, but there are {len(means)} means"
        )
    if first and (one.per_arm, one.shape) != (first.per_arm, first.shape):
        raise InputError(f"the context has shape {x.shape}, and had {first.x.shape} in round 0")
    if first and not one.per_arm and len(means) != len(first.means):
        counts = f"there are {len(means)} arms, and were {len(first.means)} in round 0"
        raise InputError(f"{counts}; their number can vary only if the context is [arms, features]")
    return one


def _numbers(part: str, given: Any) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(given).astype(_PARTS[part], casting="same_kind")
    except (TypeError, ValueError, RuntimeError):  # the last from a tensor that requires a gradient
        raise InputError(f"{part} should be an array of numbers, not {reprlib.repr(given)}") from None
    if not np.isfinite(array).all():
        bad = np.asarray(given)[~np.isfinite(array)].flat[0]
        raise InputError(
            f"{part} should be finite{' in float32' * np.isfinite(bad).item()}, but one number is {bad}"
        )
    return array
