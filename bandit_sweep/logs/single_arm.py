"""The best single arm: the policy that ignores the features, and takes the best arm on offer."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.logs.log import Log
from bandit_sweep.models.reward_model import RewardModel

_SAMPLE, _CHUNK = 4096, 2**14  # events


class ArmValues(NamedTuple):
    means: NDArray[np.float64]  # [arms]: what each would earn if everyone were shown it
    events: NDArray[np.float64]  # [arms]: how many events of its own the log is worth

    def choices(self, log: Log, events: NDArray[Any]) -> NDArray[Any]:
        """The best arm on offer in each of those `events`."""
        if log.pools is None or log.pool_of is None:
            return np.full(len(events), self.means.argmax())
        slots = np.append(self.means[log.item_arms], -np.inf)[log.pools].argmax(1)
        return np.asarray(log.item_arms[log.pools[np.arange(len(slots)), slots]][log.pool_of[events]])


class Fitted(NamedTuple):
    """What the evaluation itself learns from some events."""

    model: RewardModel
    arms: ArmValues


def fit_rewards(log: Log, rewards: NDArray[Any], events: NDArray[Any]) -> Fitted:
    """A model of the `rewards` of those `events`, and with its help each arm's doubly robust mean.

    Each mean is drawn towards that of all as far as it is uncertain, so that an arm which was seldom shown
    does not come first by luck.
    """
    model = RewardModel(log.users, log.shown, rewards, len(log.item_arms), events)
    count, arms, weights = len(log.schema.arm_names), log.shown_arms[events], 1 / log.propensities[events]
    parts = np.array_split(events, 1 + len(events) // _CHUNK)
    errors = rewards[events] - np.concatenate([model.of_shown(part) for part in parts])
    totals, squares, weighted = (
        np.bincount(arms, one, count) for one in (weights, weights**2, weights * errors)
    )
    direct = model(events[:: 1 + len(events) // _SAMPLE]).mean(0)
    means = np.bincount(log.item_arms, direct) / np.bincount(log.item_arms) + weighted / totals.clip(min=1)

    worth = totals**2 / squares.clip(min=1)
    centre, noise = float(np.average(means, weights=worth)), errors.var() / worth.clip(min=1e-9)
    spread = np.average((means - centre) ** 2 - noise, weights=worth)
    spread = max(spread, float(noise.min()) / 4, 1e-300)
    shrunk = centre + (means - centre) * spread / (spread + noise)
    return Fitted(model, ArmValues(np.where(worth > 0, shrunk, rewards[events].min()), worth))
