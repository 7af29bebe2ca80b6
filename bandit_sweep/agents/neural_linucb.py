"""Neural-LinUCB (Xu, Wen, Zhao and Gu 2022): deep representation, shallow exploration.

    LinUCB on the last hidden layer z:  score = z'th + alpha sqrt(z'A^-1 z)
    a fit moves the hidden layers to minimise sum_i (th_i'z(x_i) - r_i)^2

th_i is the regression's mean after round i, held fixed. As published, A and th are not rebuilt after a
fit, so they mix old features with new. `rebuild` computes them again from all stored rows, and so does
`update.window`, as they would otherwise forget nothing.
"""

from typing import Any

from torch import Tensor

from bandit_sweep.toolkit import (
    Batch,
    Contexts,
    Lanes,
    LastLayerAgent,
    NonNegative,
    Problem,
    add_scaled,
    settings,
)


@settings
class NeuralLinUCB(LastLayerAgent):
    alpha: NonNegative
    rebuild: bool

    of_rows = ("heads",)
    plain_fit_suffices = True  # on a log and in a policy, as they have no rounds to take th_i from

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.heads = lanes.zeros(problem.rounds, self.network.width)  # th_i

    def scores(self, contexts: Contexts) -> Tensor:
        mean, deviation = self.ridge.mean_and_deviation(self.features(contexts))
        return add_scaled(mean, self.alpha, deviation)

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        super().observe(x, arm, reward)
        head = self.ridge.mean.take_along_dim(arm[..., None] % self.ridge.groups, 1)
        self.heads = self.history.add_alongside(self.heads, head)

    def training_batch(self) -> Batch:
        batch = super().training_batch()
        return batch._replace(heads=batch._replace(x=self.heads).inputs())

    @property
    def rebuilds(self) -> bool:
        return self.rebuild or self.training.window is not None

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | ({"agent.rebuild"} if self.training.window else set())

    def export(self, lane: int) -> dict[str, Any]:
        state = super().export(lane)
        if rows := self.history.saved_rows:
            state["heads"] = state["heads"][:, rows].clone()
        return state
