"""Neural-LinUCB (Xu, Wen, Zhao and Gu 2022): deep representation, shallow exploration.

    LinUCB on the last hidden layer z:  score = z'th + alpha sqrt(z'A^-1 z)
    a fit moves the hidden layers to minimise sum_i (th_i'z(x_i) - r_i)^2

th_i is the regression's mean after round i, held fixed. As published, A and th are not rebuilt after a
fit, so they mix old features with new. `rebuild` computes them again from all stored rows, and so does
`update.window`, as they would otherwise forget nothing.
"""

from collections.abc import Hashable

from torch import Tensor

from bandit_sweep.agents.shared.last_layer import LastLayerAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import add_scaled
from bandit_sweep.core.settings import NonNegative, settings
from bandit_sweep.models.history import with_room, write_rows
from bandit_sweep.models.network import Batch


@settings
class NeuralLinUCB(LastLayerAgent):
    alpha: NonNegative
    rebuild: bool

    capturable = True

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.heads = lanes.zeros(problem.rounds, self.network.width)  # th_i

    def scores(self, contexts: Contexts) -> Tensor:
        mean, deviation = self.ridge.mean_and_deviation(self.features(contexts))
        return add_scaled(mean, self.alpha, deviation)

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        super().observe(x, arm, reward)
        slot = on_host(lambda: self.history.next_slot)
        self.heads = with_room(self.heads, slot)
        write_rows(slot, (self.heads, self.ridge.mean.take_along_dim(arm[..., None] % self.ridge.groups, 1)))

    def training_batch(self) -> Batch:
        batch = super().training_batch()
        return batch._replace(heads=batch._replace(x=self.heads).inputs())

    def fit(self) -> None:
        super().fit()
        if self._rebuilds:
            self.rebuild_posterior()

    @property
    def _rebuilds(self) -> bool:
        return self.rebuild or self.training.window is not None

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | ({"agent.rebuild"} if self.training.window else set())

    def next_round_kind(self) -> Hashable | None:
        return None if self._rebuilds else super().next_round_kind()

    def rebuilt_rows(self, problem: Problem) -> int:
        return super().rebuilt_rows(problem) if self._rebuilds else 0

    def lane_bytes(self, problem: Problem) -> int:
        return super().lane_bytes(problem) + 4 * problem.rounds * self.model.network(problem).width
