"""What KernelUCB and KernelTS share: a Gaussian process whose length scale comes from the contexts.

    k(x, y) = exp(-d)  (laplace)  or  exp(-d^2 / 2)  (gaussian),  d = |x - y| / (bandwidth * median distance)
    mean = k'(G + lam I)^-1 r,  variance = 1 - k'(G + lam I)^-1 k

The median is that of the first played contexts. It is taken after 2, 4, ..., 64 rounds, and each time the
process learns those rows again. Past `budget` rows an arm it is approximate; see `models/gaussian_process`.
"""

from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, PositiveCount, settings
from bandit_sweep.models.backends import new_gaussian_process
from bandit_sweep.models.gaussian_process import KernelName, median_distance
from bandit_sweep.models.history import History
from bandit_sweep.toolkit.base import LaneAgent

_MEASURED_AFTER = (2, 4, 8, 16, 32, 64)


@settings
class KernelAgent(LaneAgent):
    kernel: KernelName
    bandwidth: Positive
    lam: Positive
    budget: PositiveCount

    needs_rows = True  # The process's centres are rows.

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.process = new_gaussian_process(
            lanes, problem.regressions, problem.features, self.budget, self.kernel, self.lam
        )
        self.first_rows = History(problem, lanes, limit=_MEASURED_AFTER[-1])

    def predict(self, contexts: Contexts) -> Tensor:
        return self.process.mean_and_deviation(contexts)[0]

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        if self.round <= _MEASURED_AFTER[-1]:
            self.first_rows.add(x, arm, reward)
        if self.round not in _MEASURED_AFTER:
            self.process.add(x, arm, reward, self.event_weight)
            return
        seen = self.first_rows
        rows = [stored[:, : self.round] for stored in (seen.x, seen.arms, seen.rewards)]
        self.process.restart(self.bandwidth * median_distance(rows[0].flatten(2)))
        for row in zip(*(stored.split(1, 1) for stored in rows), strict=True):
            self.process.add(*row)

    @property
    def backend(self) -> str:
        return self.process.backend
