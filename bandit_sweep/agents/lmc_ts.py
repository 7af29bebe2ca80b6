"""Langevin Monte Carlo Thompson sampling (Xu, Zheng, Mazumdar, Azizzadenesheli and Anandkumar 2022).

Act greedily on parameters that keep sampling the posterior exp(-R / temperature):

    th += -h grad R + sqrt(2 h temperature) N(0, I),  R = sum (f - r)^2 + lam |th|^2

with h = step_size / n, as R's curvature grows with the n rows. These steps replace the optimiser.

The gradient is estimated on minibatches, and by default it is clipped.
"""

from bandit_sweep.toolkit import Lanes, NeuralAgent, NonNegative, Positive, Problem, add_scaled, settings


@settings
class LMCTS(NeuralAgent):
    step_size: Positive
    temperature: NonNegative  # 1 / beta

    plain_fit_suffices = True  # on a log and in a policy, as they want the posterior's mode

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("langevin")

    def fit(self) -> None:
        stored = self.stored_rows()
        penalty = self.training.penalty(stored)
        weights = self.network.weights(self.params)
        noise = (2 * self.step_size / stored * self.temperature) ** 0.5
        for batch in self.training_batch().split(self.training.steps):
            slope = self.trainer.slope(batch, penalty=penalty)  # grad R / 2n
            add_scaled(weights, -2 * self.step_size, slope)
            add_scaled(weights, noise, self._normals(self.network.size))

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | {"update.optimizer", "update.lr", "update.lr_decay"}
