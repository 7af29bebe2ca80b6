"""The search of `models/neighbours`."""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel
from bandit_sweep.models.kernels.simd import address, at
from bandit_sweep.models.neighbours import FLOOR, POWER, REACH, TINY


@Kernel
def nearby(stored: Any, first: int, x: Array, relevance: Array, distances: Array, sums: Array) -> None:
    """`stored` = (contexts, arms, rewards), of which a row is searched for each of `distances`."""
    rows, arms, rewards = stored
    lanes, events, features = x.shape
    count = len(distances)
    for lane in range(lanes):
        weights = at(address(relevance), lane * features)
        for event in range(events):
            context = at(address(x), (lane * events + event) * features)
            total, least = 0.0, np.float32(np.inf)
            for i in range(count):
                row, d = at(address(rows), (lane * rows.shape[1] + first + i) * features), np.float32(0)
                for j in range(features):
                    gap = row[j] - context[j]
                    d += weights[j] * gap * gap
                distances[i], total, least = d, total + float(d), min(least, d)
            floor = FLOOR * total / count + TINY
            furthest = REACH * (least + floor) - floor
            for i in range(count):
                if distances[i] < furthest:
                    weight, arm = ((least + floor) / (distances[i] + floor)) ** POWER, arms[lane, first + i]
                    sums[0, lane, event, arm] += weight
                    sums[1, lane, event, arm] += weight * rewards[lane, first + i]
