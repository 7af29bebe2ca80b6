"""Ensemble++ (Li, Xu, Wang and Luo 2024): Thompson sampling by a random index u, with one network.

    f(x, u) = w'h + sg(h)'(a A + b A0) u

h is the last hidden layer, and sg stops gradients. A is learnt, and A0 is fixed, with rows of unit length.
Each stored row keeps a z from the unit sphere, and its loss is the mean over some u of
(r + sigma z'u - f(x, u))^2. A round draws u on the sphere, and plays the highest f(x, u).

On shared contexts each arm has its own A. The defaults are a = 1 and b = 0.3, with the shared network and
training. The authors' code has a = b = 0.1, two layers of 64, and one step a round at a rate of 0.0001.
"""

from torch import Tensor
from torch.nn.functional import normalize

from bandit_sweep.toolkit import (
    Contexts,
    Lanes,
    NeuralAgent,
    NonNegative,
    PositiveCount,
    Problem,
    Rows,
    like,
    settings,
)


@settings
class EnsemblePlusPlus(NeuralAgent):
    index_size: PositiveCount  # M
    indices: PositiveCount  # drawn for each step of a fit
    head_scale: NonNegative  # a
    prior_scale: NonNegative  # b
    sigma: NonNegative

    rebuilt = ("_index",)
    needs_hidden_layer = True

    def further_parameters(self) -> dict[str, Tensor]:
        return {"head": self.lanes.zeros(self.network.outputs, self.network.width, self.index_size)}  # A

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._normals = lanes.normal("indices")
        self.prior = self.on_the_sphere(self.network.outputs, self.network.width)  # A0

    def on_the_sphere(self, *shape: int) -> Tensor:
        return normalize(self._normals(*shape, self.index_size), dim=-1).to(self.lanes.dtype)

    def head(self) -> Tensor:
        """a A + b A0, [lanes, outputs, width, M]."""
        prior = self.prior
        return like(prior, self.head_scale) * self.learnt["head"] + like(prior, self.prior_scale) * prior

    def row_extras(self, x: Tensor, arms: Tensor, rewards: Tensor) -> Tensor:
        return self.on_the_sphere(arms.shape[1])  # z

    def loss(self, rows: Rows) -> Tensor:
        z, u = rows.extras, self.on_the_sphere(self.indices).mT
        noise = like(z, self.sigma) * z - rows.by_arm(rows.hidden.detach(), self.head())
        return ((rows.rewards - rows.f)[..., None] + noise @ u).square().mean(2)

    def draw(self) -> None:
        super().draw()
        self._index = self.on_the_sphere(1, 1).mT

    def scores(self, contexts: Contexts) -> Tensor:
        rows = self.every_arm(contexts)
        f = rows.f + rows.by_arm(rows.hidden, self.head() @ self._index)[..., 0]
        return f.view(*contexts.x.shape[:2], -1)
