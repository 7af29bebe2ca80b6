"""Parameter noise (Plappert et al. 2018; Riquelme, Tucker and Snoek 2018).

Act greedily on th + N(0, s^2 I), drawn afresh each round, and train the clean th. After each fit, s
moves by 1% so that the noise changes the policy about as much as epsilon-greedy would:

    mean KL(softmax(clean) || softmax(noisy))  against  -log(1 - e + e / K),  then e *= 0.99

The mean is over 300 stored contexts. Only the played one of per-arm contexts is stored, so there
the pools are made of stored vectors drawn at random.
"""

import torch
from torch import Tensor

from bandit_sweep.toolkit import (
    Contexts,
    Lanes,
    NeuralAgent,
    NonNegative,
    PositiveProbability,
    Problem,
    like,
    settings,
)

PROBES = 300
PROBE_POOL = 10  # the most arms in a made-up pool
ADAPTATION = 1.01
EPSILON_DECAY = 0.99


@settings
class ParamNoise(NeuralAgent):
    sigma: NonNegative  # s at the start
    epsilon: PositiveProbability  # e at the start

    plain_fit_suffices = True  # on a log and in a policy, as the noise only explores

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("parameter noise")
        self._probe_draws = lanes.uniform("probes")
        self.scale = lanes.zeros(1).add_(self.sigma)
        self.target_epsilon = lanes.zeros(1, dtype=torch.float64).add_(self.epsilon)

    def _noisy_params(self) -> Tensor:
        noisy = self.params.clone()
        self.network.weights(noisy).addcmul_(self._normals(self.network.size), self.scale)
        return noisy

    def draw(self) -> None:
        super().draw()
        self._noisy = self._noisy_params()

    def scores(self, contexts: Contexts) -> Tensor:
        return self.network.predict(self._noisy, contexts)

    def fit(self) -> None:
        super().fit()
        probes = self._probes()
        clean = self.network.predict(self.params, probes).mT.log_softmax(1)
        noisy = self.network.predict(self._noisy_params(), probes).mT.log_softmax(1)
        divergence = (clean.exp() * (clean - noisy)).sum(1).mean(1, keepdim=True)
        target = -torch.log1p(self.target_epsilon * (1 / clean.shape[1] - 1))
        self.target_epsilon *= EPSILON_DECAY
        too_little = divergence < like(divergence, target)
        torch.where(too_little, self.scale * ADAPTATION, self.scale / ADAPTATION, out=self.scale)

    def _probes(self) -> Contexts:
        pool = min(self.problem.arms, PROBE_POOL) if self.problem.per_arm else 1
        x = self.history.sample(self._probe_draws(PROBES * pool)).inputs()
        return Contexts(x.unflatten(1, (PROBES, pool)) if self.problem.per_arm else x, self.problem.per_arm)
