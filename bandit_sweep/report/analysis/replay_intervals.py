"""A log's own sampling error. Every seed replays the same clicks, so no number of seeds removes it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.report.analysis.statistics import Estimate, Floats

FEWEST_CLICKS = 50  # a verdict needs so many distinct clicks among two agents' accepted events
UNSEEN_CLICKS = 2  # as in Agresti and Coull's interval, so that a run without clicks still has a variance


class Accepted(NamedTuple):
    """What one agent's runs accepted from the log, up to the common horizon."""

    events: NDArray[np.int64]  # [seeds, rounds]: rows of the log
    rewards: Floats  # [seeds, rounds]
    units: NDArray[np.int64]  # [seeds, rounds]: equal for events that belong together

    def part(self, seeds: list[int] | slice = slice(None), rounds: int | None = None) -> "Accepted":
        return Accepted(self.events[seeds, :rounds], self.rewards[seeds, :rounds], self.units[seeds, :rounds])


def with_log_error(
    estimate: Estimate, click: float, first: Accepted, second: Accepted | None = None, widening: float = 1.0
) -> Estimate:
    """Adds the log's error to `estimate`, which is `first`'s mean reward, or that less `second`'s.

    An event moves the estimate by its reward less the mean, times the share of all rounds that used it.
    In a difference, an event that both agents accepted mostly cancels. A click pays `click`.
    """
    sides = [(first, 1.0)] if second is None else [(first, 1.0), (second, -1.0)]
    units = np.concatenate([side.units.ravel() for side, _ in sides])
    residuals = [
        sign * (side.rewards - side.rewards.mean()).ravel() / side.events.size for side, sign in sides
    ]
    squares = np.square(np.bincount(units, np.concatenate(residuals)))
    unseen = (click * max(_typical_share(side) for side, _ in sides)) ** 2
    variance = squares.sum() + UNSEEN_CLICKS * unseen
    if not variance:
        return estimate
    # The degrees of freedom are the effective number of units: in a sparse log, about the number of clicks.
    freedom = variance**2 / (squares @ squares + UNSEEN_CLICKS * unseen**2)
    return estimate.plus(float(variance) * widening**2, float(freedom))


def lift(estimate: Estimate, accepted: Accepted, logging: Estimate, events: float) -> Estimate:
    """An agent's `estimate` less the logging policy's, which is the mean of all `events`, accepted or not."""
    rewards = accepted.rewards
    covariance = float(((rewards - rewards.mean()) * (rewards - logging.mean)).mean()) / events
    variance = max(
        estimate.error**2 + logging.error**2 - 2 * covariance, (estimate.error - logging.error) ** 2
    )
    return Estimate(estimate.mean - logging.mean, math.sqrt(variance), min(estimate.freedom, logging.freedom))


def distinct_clicks(*sides: Accepted) -> int:
    return len(np.unique(np.concatenate([side.events[side.rewards != 0] for side in sides])))


def _typical_share(side: Accepted) -> float:
    """The probability that two of these runs' rounds, picked at random, used the same event."""
    uses = np.bincount(side.events.ravel())
    return float(uses @ uses) / side.events.size**2
