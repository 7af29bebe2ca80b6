"""What the linear agents share: one ridge posterior on the contexts as they are.

With `discount` below 1 it forgets: see `models/discounted`.
"""

from collections.abc import Iterator

from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import each_lane
from bandit_sweep.core.settings import Positive, PositiveProbability, settings
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.discounted import DiscountedSums
from bandit_sweep.toolkit.bulk import BulkAgent, fit_ridge
from bandit_sweep.toolkit.logged_rows import LoggedRows


@settings
class LinearAgent(BulkAgent):
    lam: Positive
    discount: PositiveProbability

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.ridge = new_ridge(lanes, problem.regressions, problem.features, self.lam)
        discounts = min(each_lane(self.discount, len(lanes))) < 1
        self.fading = DiscountedSums(self.ridge, self.discount) if discounts else None

    def predict(self, contexts: Contexts) -> Tensor:
        return self.ridge.predict(self.ridge.mean, contexts)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        if self.fading:
            self.fading.add(self.ridge, x, arm, reward, self.event_weight)
        else:
            self.ridge.add_weighted(x, arm, reward, self.event_weight)

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        return fit_ridge(self.ridge, rows, rows.played)

    @property
    def forgets(self) -> bool:
        return self.fading is not None

    @property
    def backend(self) -> str:
        return self.ridge.backend
