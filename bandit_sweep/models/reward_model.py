"""The reward model q of the doubly robust estimate. It belongs to the evaluation, and serves every agent.

One ridge regression on the users' features for all arms, and another for each arm on its residuals.
Generalised cross-validation chooses each penalty. A poor q widens an interval, but biases nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_WIDEST = 256  # more features are projected on so many random directions
_MOST_CELLS = 2**24  # a larger log is fitted on its last rows only
_PENALTIES = 10.0 ** np.arange(-2, 9, 0.5)[:, None]
_NORMAL_KURTOSIS = 3
_PRIOR_ROWS = 10  # the weight, in rows, of the prior that pulls an arm's mean towards the others'


class RewardModel:
    def __init__(
        self, users: NDArray[Any], shown: NDArray[Any], rewards: NDArray[Any], arms: int, events: NDArray[Any]
    ) -> None:
        """Fits the rows `events` of `users`, `shown` and `rewards`."""
        self._users, self._shown, features = users, shown, users.shape[1]
        events = events[-_MOST_CELLS // min(features, _WIDEST) :]
        sample = users[events[:: 1 + len(events) * features // _MOST_CELLS]]
        self._centre, spread = sample.mean(0, np.float64), sample.std(0, np.float64)
        self._scale = np.where(spread > 0, 1 / np.maximum(spread, 1e-30), 0)
        self._directions = None
        if features > _WIDEST:
            self._directions = np.random.default_rng(0).normal(0, features**-0.5, (features, _WIDEST))

        z = np.concatenate([self._features(part) for part in np.array_split(events, 1 + len(events) // 4096)])
        shown, mean = shown[events], rewards[events].mean()
        common = _ridge(z, rewards[events] - mean)
        residuals = rewards[events] - mean - z @ common
        self._weights = np.tile(common, (arms, 1))
        self._weights[:, -1] += mean
        by_arm = np.split(np.argsort(shown, kind="stable"), np.bincount(shown).cumsum()[:-1])
        for arm, own in enumerate(by_arm):
            offset = residuals[own].sum() / (len(own) + _PRIOR_ROWS)
            self._weights[arm] += _ridge(z[own], residuals[own] - offset)
            self._weights[arm, -1] += offset
        self._range = rewards[events].min(), rewards[events].max()

    def __call__(self, events: NDArray[Any]) -> NDArray[np.float64]:
        """[events, arms]"""
        return np.asarray((self._features(events) @ self._weights.T).clip(*self._range))

    def of_shown(self, events: NDArray[Any]) -> NDArray[np.float64]:
        """[events]"""
        weights = self._weights[self._shown[events]]
        return np.asarray(np.einsum("ef,ef->e", self._features(events), weights).clip(*self._range))

    def _features(self, events: NDArray[Any]) -> NDArray[np.float64]:
        z = (self._users[events] - self._centre) * self._scale
        z = z if self._directions is None else z @ self._directions
        return np.column_stack([z, np.ones(len(z))])


def _ridge(z: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    if len(y) < _PRIOR_ROWS:
        return np.zeros(z.shape[1])
    values, vectors = np.linalg.eigh(z.T @ z)
    values, projections = values.clip(min=0), vectors.T @ (z.T @ y)
    inverses = 1 / (values + _PENALTIES)  # [penalties, features]
    squared_error = y @ y - (projections**2 * inverses * (2 - values * inverses)).sum(1)
    leverage = (values * inverses).sum(1) / len(y)
    # A few clicks among many rows can only support as many weights as so many rows could.
    squares = np.square(y / (np.abs(y).max() or 1))
    worth = min(1, squares.sum() ** 2 / (squares @ squares or 1) / len(y) * _NORMAL_KURTOSIS)
    score = np.where(leverage < 0.5 * worth, squared_error / (1 - leverage.clip(max=0.5)) ** 2, np.inf)
    return np.asarray(vectors @ (projections * inverses[score.argmin()]) * np.isfinite(score.min()))
