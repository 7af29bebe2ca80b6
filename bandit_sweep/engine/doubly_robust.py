"""The doubly robust terms of some events of a log (Dudik, Langford and Li 2011).

With p the logged propensity, pi a policy's probabilities and q a model of the reward r, an event's term is

    direct + weight (r - q(shown)),  direct = sum_a pi(a) q(a),  weight = pi(shown) / p
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.logs.replay import POOL, SLOT
from bandit_sweep.models.reward_model import RewardModel

Floats = NDArray[np.float64]


class Terms(NamedTuple):
    """Each is [lanes, events]."""

    reward: Floats
    weight: Floats
    direct: Floats


class JudgedEvents:
    def __init__(self, env: LogEnvironment, events: NDArray[Any], models: Sequence[RewardModel]) -> None:
        """`events` is [lanes, events]. Each lane has a model of the levelled rewards."""
        log, levelled = env.log, env.levelled_rewards[events]
        self._log, self.tickets = log, env.replay.tickets(events)
        self._items, self._shown = self.tickets[..., POOL:] - 1, self.tickets[..., SLOT, None]
        self._q = self._by_slot(np.stack([q(own) for q, own in zip(models, events, strict=True)]))
        self._surprise = levelled - _at(self._q, self._shown)
        self._level, self._propensities = log.rewards[events] - levelled, log.propensities[events]

    def of_policy(self, probabilities: Floats) -> Terms:
        """`probabilities` is [lanes, events, slots]."""
        return self._terms(_at(probabilities, self._shown), np.einsum("lea,lea->le", probabilities, self._q))

    def of_single_arm(self, means: Floats) -> Terms:
        """It takes the arm on offer with the best of `means`, [lanes, arms]."""
        of_items = np.pad(means[:, self._log.item_arms], ((0, 0), (0, 1)), constant_values=-np.inf)
        slots = self._by_slot(of_items[:, None]).argmax(2, keepdims=True)
        return self._terms((slots == self._shown)[..., 0], _at(self._q, slots))

    def drawn(self, probabilities: Floats, uniforms: Floats, part: slice = slice(None)) -> NDArray[Any]:
        """An arm for each event of a `part`, of which alone `probabilities` are given."""
        ladder = probabilities.cumsum(2)
        slots = (ladder > uniforms[:, part, None] * ladder[..., -1:]).argmax(2, keepdims=True)
        return np.asarray(self._log.item_arms[_at(self._items[:, part], slots)])

    def _terms(self, of_shown: NDArray[Any], predicted: Floats) -> Terms:
        weight, direct = of_shown / self._propensities, predicted + self._level
        return Terms(direct + weight * self._surprise, weight, direct)

    def _by_slot(self, of_items: Floats) -> Floats:
        """A slot that is not on offer takes the last value."""
        return of_items if self._log.pools is None else np.take_along_axis(of_items, self._items, 2)


def _at(values: NDArray[Any], slots: NDArray[Any]) -> NDArray[Any]:
    return np.take_along_axis(values, slots, 2)[..., 0]
