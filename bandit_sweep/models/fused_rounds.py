"""The best arm, its reward and the history, on the CPU: the same results, each from one kernel."""

from typing import Any

import torch
from torch import Tensor, float32, float64, int64

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models import best_arm
from bandit_sweep.models.history import History
from bandit_sweep.models.kernels import rounds as kernels
from bandit_sweep.models.kernels.tensors import empty, ready, scratch_for
from bandit_sweep.models.network import Batch


def best_arms(scores: Tensor, priority: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    is_double = scores.dtype is not float32
    scores, priority = ready(scores, float64 if is_double else float32), ready(priority, float64)
    (lanes, events, pool), (ranked_lanes, _, ranked) = scores.shape, priority.shape
    if ranked < pool or ranked_lanes < lanes:  # the kernel would read out of bounds
        raise ValueError(f"{pool} scores, for at most {ranked} arms")
    if mask is not None:
        mask = ready(mask if mask.shape == scores.shape else mask.expand_as(scores), torch.bool)
    arms, sums = empty((lanes, events), int64), empty((lanes, events), float64)
    given = scores.data_ptr(), is_double, priority.data_ptr(), ranked, 0 if mask is None else mask.data_ptr()
    kernels.best((lanes, events, pool), *given, arms.data_ptr(), sums.data_ptr())
    return arms, sums


def paid(payouts: Tensor, arms: Tensor) -> Tensor:
    (lanes, pool), (step, gap) = payouts.shape, payouts.stride()
    if payouts.dtype is float64 and gap == 1 and arms.dtype is int64 and arms.shape == (lanes, 1):
        arms, rewards = ready(arms, int64), empty((lanes, 1), float64)
        if kernels.pay(lanes, pool, payouts.data_ptr(), step, arms.data_ptr(), rewards.data_ptr()):
            return rewards
    return best_arm.paid(payouts, arms)


class FusedHistory(History):
    """It stores rows in float32."""

    rebuilt = ("_features",)

    def __init__(self, problem: Problem, lanes: Lanes, limit: int | None = None) -> None:
        super().__init__(problem, lanes, limit)
        self._features = problem.features

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.x, self.rewards, self.lowest, self.highest = (
            ready(part, float32) for part in (self.x, self.rewards, self.lowest, self.highest)
        )
        self.arms = ready(self.arms, int64)

    def addresses(self) -> kernels.Stored:
        bounds = self.lowest.data_ptr(), self.highest.data_ptr()
        return self.x.data_ptr(), self.arms.data_ptr(), self.rewards.data_ptr(), *bounds

    def add(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        x, arm, reward = ready(x, float32), ready(arm, int64), ready(reward, float64)
        slot = self._take_slot()
        kernels.add_row(
            (*self.arms.shape, self._features),
            self.addresses(),
            slot,
            x.data_ptr(),
            arm.data_ptr(),
            reward.data_ptr(),
        )

    def sample(self, uniforms: Tensor) -> Batch:
        uniforms, shape = ready(uniforms, float64), uniforms.shape
        rows, arms, targets = empty(shape, int64), empty(shape, int64), empty(shape, float32)
        batch = rows.data_ptr(), arms.data_ptr(), targets.data_ptr()
        kernels.sample_rows(
            *shape, self.addresses(), self.arms.shape[1], self.count, uniforms.data_ptr(), batch
        )
        return Batch(self.x, rows, arms, targets)

    def one_for_each_row(self, rows: Tensor, values: Tensor) -> Tensor:
        rows, values, (lanes, size) = ready(rows, int64), ready(values, float32), rows.shape
        results, scratch = empty((lanes, size), float32), scratch_for(4 * self.arms.shape[1])
        kernels.one_for_each_row(
            lanes, size, rows.data_ptr(), values.data_ptr(), scratch.data_ptr(), results.data_ptr()
        )
        return results
