"""A round's book-keeping, which in torch costs far more in calls than in arithmetic.

Tensors come as their addresses; see `tensors.py`.
"""

import numpy as np

from bandit_sweep.models.kernels.compiler import Kernel
from bandit_sweep.models.kernels.simd import at, doubles_at, flags_at, floats_at, integers_at

Stored = tuple[int, int, int, int, int]  # a history's x, arms, rewards, lowest and highest


@Kernel
def best(
    shape: tuple[int, int, int],
    scores: int,
    is_double: bool,
    priority: int,
    step: int,
    mask: int,
    arms: int,
    health: int,
) -> None:
    """`scores` is of `shape` = (lanes, events, pool), and `priority` is [lanes, step]. `mask` may be 0."""
    lanes, events, pool = shape
    for lane in range(lanes):
        ranks = at(doubles_at(priority), lane * step)
        for event in range(lane * events, (lane + 1) * events):
            chosen, top, rank, total = 0, -np.inf, -1.0, 0.0
            for arm in range(pool):
                place = event * pool + arm
                if not mask or flags_at(mask)[place]:
                    score = doubles_at(scores)[place] if is_double else floats_at(scores)[place]
                    total += score
                    if score > top or (score == top and ranks[arm] > rank):
                        chosen, top, rank = arm, score, ranks[arm]
            integers_at(arms)[event], doubles_at(health)[event] = chosen, total


@Kernel
def pay(lanes: int, pool: int, payouts: int, step: int, arms: int, rewards: int) -> bool:
    """Each lane's payout for its arm, where lanes are `step` apart. False if an arm is not in the pool."""
    for lane in range(lanes):
        arm = integers_at(arms)[lane]
        if not 0 <= arm < pool:
            return False
        doubles_at(rewards)[lane] = doubles_at(payouts)[lane * step + arm]
    return True


@Kernel
def add_row(shape: tuple[int, int, int], stored: Stored, slot: int, x: int, arm: int, reward: int) -> None:
    """`shape` is (lanes, capacity, features)."""
    lanes, capacity, features = shape
    lowest, highest = floats_at(stored[3]), floats_at(stored[4])
    for lane in range(lanes):
        row, paid = lane * capacity + slot, np.float32(doubles_at(reward)[lane])
        for j in range(features):
            floats_at(stored[0])[row * features + j] = floats_at(x)[lane * features + j]
        integers_at(stored[1])[row], floats_at(stored[2])[row] = integers_at(arm)[lane], paid
        lowest[lane], highest[lane] = np.minimum(lowest[lane], paid), np.maximum(highest[lane], paid)


@Kernel
def sample_rows(
    lanes: int,
    size: int,
    stored: Stored,
    capacity: int,
    count: int,
    uniforms: int,
    batch: tuple[int, int, int],
) -> None:
    """Fills `batch` = (rows, arms, targets), each shaped like `uniforms`, from the first `count` rows."""
    rows, played, targets = integers_at(batch[0]), integers_at(batch[1]), floats_at(batch[2])
    for place in range(lanes * size):
        rows[place] = np.int64(doubles_at(uniforms)[place] * count)
    for lane in range(lanes):
        arms, rewards = at(integers_at(stored[1]), lane * capacity), at(floats_at(stored[2]), lane * capacity)
        for place in range(lane * size, (lane + 1) * size):
            row = rows[place]
            played[place], targets[place] = arms[row], rewards[row]


@Kernel
def one_for_each_row(lanes: int, size: int, rows: int, values: int, scratch: int, results: int) -> None:
    """`scratch` has a place for each stored row."""
    for lane in range(lanes):
        for place in range(lane * size, (lane + 1) * size):
            floats_at(scratch)[integers_at(rows)[place]] = floats_at(values)[place]
        for place in range(lane * size, (lane + 1) * size):
            floats_at(results)[place] = floats_at(scratch)[integers_at(rows)[place]]
