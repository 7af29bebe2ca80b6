"""Passes over the events that LinUCB is sure to reject, on the CPU, without building their contexts.

To reject an event it is enough to find one arm that clearly beats the one shown, which takes about
ln(pool) scores, not the whole pool's. Every event that is left goes to the agent, so results are the same.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.logs.replay import EVENT, PLACE, POOL, SLOT, Replay
from bandit_sweep.models.kernels.compiler import Kernel, helper
from bandit_sweep.models.kernels.ridge import list_nonzero, project
from bandit_sweep.models.kernels.simd import address, at
from bandit_sweep.toolkit.base import LaneAgent

_MARGIN = 1e-9  # far above the rounding by which the agent's own scores could differ


class Skipper:
    def __init__(self, agent: LaneAgent, replay: Replay) -> None:
        self._agent = agent
        self._factors = (replay.log.users, *(replay.log.schema.products or ()))
        features = replay.features
        self._scratch = (
            np.empty((2, features), np.float32),
            np.empty(features + 4, np.int64),
            np.empty(features + 4),
            np.empty(features),
        )

    def __call__(self, tickets: NDArray[Any], heads: NDArray[Any], ends: NDArray[Any]) -> None:
        """Move each lane's head towards its end, up to the first ticket that might be accepted."""
        if bound := self._agent.linear_bound():
            ridge, alpha = bound
            rule = ridge.root.numpy(), ridge.mean.numpy(), np.array(each_lane(alpha, len(heads)), np.float64)
            _skip(self._scratch, rule, self._factors, tickets, heads, ends)


@helper
def _score(scratch: Any, rule: Any, features: int, item: Any) -> float:
    (user, x, places, values, spread), (root, mean, alpha) = scratch, rule
    for i in range(features):
        x[i] = user[i] * item[i]
    listed = places, values, list_nonzero(x, features, places, values)
    prediction, variance = project(root, mean, features, listed, spread)
    return prediction + alpha * np.sqrt(variance)


@Kernel
def _skip(arrays: Any, rules: Any, factors: Any, tickets: Any, heads: Any, ends: Any) -> None:
    (root, mean, alphas), (users, columns, items) = rules, factors
    features, user = len(columns), address(arrays[0])
    scratch = user, at(user, features), address(arrays[1]), address(arrays[2]), address(arrays[3])
    for lane in range(len(heads)):
        rule = at(address(root), lane * features**2), at(address(mean), lane * features), alphas[lane]
        beaten, slot, slots = True, 0, tickets.shape[2] - POOL
        while beaten and heads[lane] < ends[lane] and tickets[lane, heads[lane], PLACE]:
            ticket = at(address(tickets), (lane * tickets.shape[1] + heads[lane]) * tickets.shape[2])
            for i in range(features):
                user[i] = users[ticket[EVENT], columns[i]] if columns[i] < users.shape[1] else 1
            shown = ticket[POOL + ticket[SLOT]]
            score = _score(scratch, rule, features, at(address(items), shown * features))
            bar, beaten = score + _MARGIN * (1 + abs(score)), False  # nothing beats NaN
            for _ in range(slots):  # from the slot that won last, which is likely to win again
                rival = ticket[POOL + slot]
                if rival and rival != shown:
                    beaten = _score(scratch, rule, features, at(address(items), rival * features)) > bar
                    if beaten:
                        heads[lane] += 1
                        break
                slot = (slot + 1) % slots
