"""What NeuralLinear and Neural-LinUCB share: a ridge posterior on the network's last hidden layer z.

A network with an output for each arm has a regression for each arm; one with a single output has one.
The posterior takes in every round. A fit changes z, so by default it is then rebuilt from all stored rows.
"""

from collections.abc import Iterator

from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.network import in_order
from bandit_sweep.models.row_summary import WeightedRows
from bandit_sweep.toolkit.bulk import fit_ridge
from bandit_sweep.toolkit.logged_rows import LoggedRows
from bandit_sweep.toolkit.neural import NeuralAgent


@settings
class LastLayerAgent(NeuralAgent):
    lam: Positive

    needs_hidden_layer = True
    scores_are_outputs = False

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.ridge = new_ridge(lanes, self.network.outputs, self.feature_count(), self.lam)

    def feature_count(self) -> int:
        return self.network.width

    def features(self, contexts: Contexts) -> Contexts:
        return self.network.features(self.params, contexts)

    def row_features(self, x: Tensor, arms: Tensor) -> Tensor:
        return self.network.hidden(self.params, in_order(x, arms))

    def predict(self, contexts: Contexts) -> Tensor:
        return self.ridge.predict(self.ridge.mean, self.features(contexts))

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self.ridge.add_weighted(self.row_features(x, arm), arm, reward, self.event_weight)

    def revise(self, new: WeightedRows, rewards: Tensor) -> None:
        """In a policy z stays as it is, since the posterior could not be rebuilt without the rows."""

    @property
    def rebuilds(self) -> bool:
        return True

    def fit(self) -> None:
        super().fit()
        if self.rebuilds:
            self.ridge.rebuild_on_features(self.network, self.params, self.history)

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        yield from super().fit_in_bulk(rows)
        yield from fit_ridge(
            self.ridge, rows, lambda part: self.row_features(rows.played(part), rows.arms[:, part])
        )
