"""A round's book-keeping, which in torch costs far more in calls than in arithmetic."""

from typing import Any

import numpy as np

from bandit_sweep.models.kernels.compiler import Array, Kernel
from bandit_sweep.models.kernels.simd import address, at


@Kernel
def best(scores: Array, priority: Array, mask: Array, arms: Array, health: Array) -> None:
    """`scores` is [lanes, events, pool] and `priority` [lanes, 1, at least pool]; `mask` may be empty."""
    lanes, events, pool = scores.shape
    for lane in range(lanes):
        for event in range(events):
            chosen, top, rank, total = 0, -np.inf, -1.0, 0.0
            for arm in range(pool):
                if mask.size == 0 or mask[lane, event, arm]:
                    score = scores[lane, event, arm]
                    total += score
                    if score > top or (score == top and priority[lane, 0, arm] > rank):
                        chosen, top, rank = arm, score, priority[lane, 0, arm]
            arms[lane, event], health[lane, event] = chosen, total


@Kernel
def add_row(stored: Any, slot: int, x: Array, arm: Array, reward: Array) -> None:
    """`stored` is a history's (x, arms, rewards, lowest, highest), and x is flat."""
    contexts, arms, rewards, lowest, highest = stored
    lanes, _, features = contexts.shape
    for lane in range(lanes):
        for j in range(features):
            contexts[lane, slot, j] = x[lane * features + j]
        paid = np.float32(reward[lane, 0])
        arms[lane, slot], rewards[lane, slot] = arm[lane, 0], paid
        lowest[lane, 0] = np.minimum(lowest[lane, 0], paid)
        highest[lane, 0] = np.maximum(highest[lane, 0], paid)


@Kernel
def sample_rows(arms: Array, rewards: Array, count: int, uniforms: Array, batch: Any) -> None:
    """Fills `batch` = (rows, arms, targets), each shaped like `uniforms`, from the first `count` rows."""
    lanes, size = uniforms.shape
    for lane in range(lanes):
        first, draws = lane * size, at(address(uniforms), lane * size)
        rows, played, targets = (
            at(address(batch[0]), first),
            at(address(batch[1]), first),
            at(address(batch[2]), first),
        )
        own_arms, paid = at(address(arms), lane * arms.shape[1]), at(address(rewards), lane * arms.shape[1])
        for place in range(size):
            rows[place] = np.int64(draws[place] * count)
        for place in range(size):
            row = rows[place]
            played[place], targets[place] = own_arms[row], paid[row]


@Kernel
def one_for_each_row(rows: Array, values: Array, scratch: Array, results: Array) -> None:
    """`scratch` has a place for each stored row."""
    for lane in range(rows.shape[0]):
        for place in range(rows.shape[1]):
            scratch[rows[lane, place]] = values[lane, place]
        for place in range(rows.shape[1]):
            results[lane, place] = scratch[rows[lane, place]]
