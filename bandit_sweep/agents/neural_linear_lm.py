"""NeuralLinear with limited memory and likelihood matching (Zahavy and Mannor 2019).

Only the newest `memory` rows are kept. When a fit turns their features u_j into z_j, what older rows
taught is carried over as a prior:

    1. q_j = u_j'C u_j, with C the covariance before the fit
    2. S minimises sum_j (z_j'S z_j - q_j)^2 over positive semidefinite matrices
    3. the prior's precision is (S + 1e-5 I)^-1, and its mean is the output layer
    4. the posterior is rebuilt from that prior and the kept rows

As published, C is the posterior's covariance, so step 4 counts the kept rows again at every fit and the
variance shrinks without new data. With `count_once`, C is the prior's, which takes in a row as it is
evicted. z ends with a constant, so that the output layer's bias has a place in the mean.

Step 2 starts from C carried through the best linear map between the old and new features, and then takes
`matching_steps` projected gradient steps. The buffer is first in, first out.
"""

from torch import Tensor
from torch.nn.functional import pad

from bandit_sweep.toolkit import (
    Contexts,
    Lanes,
    LastLayerAgent,
    Positive,
    PositiveCount,
    PriorShape,
    Problem,
    new_ridge,
    new_sampler,
    settings,
)

JITTER = 1e-5


@settings
class NeuralLinearLM(LastLayerAgent):
    a0: PriorShape
    b0: Positive
    memory: PositiveCount
    matching_steps: PositiveCount
    count_once: bool

    of_rows = ("kept_features",)
    plain_fit_suffices = True  # on a log and in a policy, as z does not change after their one fit

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._sampler = new_sampler(lanes, self.a0, self.b0)
        self.prior = new_ridge(lanes, self.network.outputs, self.feature_count(), self.lam)
        self.kept_features = lanes.zeros(self.memory, self.feature_count())  # z of each kept row

    def draw(self) -> None:
        super().draw()
        self._weights = self._sampler.sample(self.ridge)

    def scores(self, contexts: Contexts) -> Tensor:
        return self.ridge.predict(self._weights, self.features(contexts))

    def history_limit(self) -> int:
        return self.memory

    def feature_count(self) -> int:
        return self.network.width + 1

    def features(self, contexts: Contexts) -> Contexts:
        features = super().features(contexts)
        return features._replace(x=pad(features.x, (0, 1), value=1))

    def row_features(self, x: Tensor, arms: Tensor) -> Tensor:
        return pad(super().row_features(x, arms), (0, 1), value=1)

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        slot = slice(self.history.next_slot, self.history.next_slot + 1)
        if self.count_once and self.history.count == self.memory:  # only the prior's covariance is used
            self.prior.add(self.kept_features[:, slot], self.history.arms[:, slot], 0 * reward)
        self.kept_features[:, slot] = self.row_features(x, arm)
        self.ridge.add_weighted(self.kept_features[:, slot], arm, reward, self.event_weight)

    def fit(self) -> None:
        kept = self.history.everything()
        features = self.kept_features[:, : self.history.count]
        before = features.clone()
        self.trainer.fit(self.training_batch(), self.round)
        features[..., :-1] = self.network.hidden(self.params, kept)
        features = features.contiguous()

        source = self.prior if self.count_once else self.ridge
        covariance = source.matched(before, features, kept.arms, self.matching_steps)
        covariance.diagonal(dim1=2, dim2=3).add_(JITTER)
        prior = (self.prior.assume(covariance), self.network.output_layer(self.params).double())
        self.ridge.rebuild(features, kept.arms, self.history.rewards[:, : self.history.count], prior)

    def unused_settings(self, problem: Problem) -> set[str]:
        return super().unused_settings(problem) | {"update.window"}  # `memory` is its window
