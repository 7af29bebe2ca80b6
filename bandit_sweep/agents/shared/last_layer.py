"""What NeuralLinear and Neural-LinUCB share: a ridge posterior on the network's last hidden layer z.

A network with an output for each arm has a regression for each arm; one with a single output has one.
"""

from torch import Tensor

from bandit_sweep.agents.shared.neural import NeuralAgent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.errors import InputError
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.network import Batch, in_order
from bandit_sweep.models.ridge import ridge_bytes


@settings
class LastLayerAgent(NeuralAgent):
    lam: Positive

    scores_are_outputs = False

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.ridge = new_ridge(lanes, self.network.outputs, self.feature_count(), self.lam)

    def feature_count(self) -> int:
        return self.network.width

    def features(self, contexts: Contexts) -> Contexts:
        return self.network.features(self.params, contexts)

    def row_features(self, batch: Batch) -> Tensor:
        return self.network.hidden(self.params, batch)

    def predict(self, contexts: Contexts) -> Tensor:
        return self.ridge.predict(self.ridge.mean, self.features(contexts))

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self.ridge.add(self.row_features(in_order(x, arm)), arm, reward)

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self.observe(x, arm, reward)
        super().learn(x, arm, reward)

    def rebuild_posterior(self) -> None:
        self.ridge.rebuild_on_features(self.network, self.params, self.history)

    def check(self, problem: Problem) -> None:
        if not self.model.network(problem).has_features:
            raise InputError(
                f"model: {type(self).__name__} regresses on the last hidden layer, "
                "so the module should return the result of an nn.Linear"
            )

    def rebuilt_rows(self, problem: Problem) -> int:
        """How many rows' features the last fit computes again."""
        return min(problem.rounds, self.training.window or problem.rounds)

    def lane_bytes(self, problem: Problem) -> int:
        network = self.model.network(problem)
        rebuild = self.rebuilt_rows(problem) * (
            4 * network.row_floats + 8 * (network.outputs + 2) * network.width
        )
        return super().lane_bytes(problem) + 4 * ridge_bytes(network.outputs, network.width) + rebuild

    def lane_work(self, problem: Problem) -> float:
        network = self.model.network(problem)
        rebuild = self.rebuilt_rows(problem) / 2 * (network.row_work + 2 * network.width**2)
        return super().lane_work(problem) + rebuild / self.training.every
