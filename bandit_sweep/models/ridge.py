"""The posterior of ridge regression, in float64, on contexts of either kind.

Shared contexts have a regression for each arm and per-arm contexts have one for all; call each a group.
A group keeps a square root S of its covariance, A^-1 = S S', and updates it by Potter's form of
Sherman-Morrison. A variance |S'x|^2 is then never negative, and a sample needs no factorisation.
"""

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.factors import roots
from bandit_sweep.models.grouped import GroupedRows, membership
from bandit_sweep.models.history import History
from bandit_sweep.models.matching import match_variances
from bandit_sweep.models.network import Network

Prior = tuple[Tensor, Tensor]  # its precision and its mean


class Ridge(Stateful):
    backend = "torch"

    def __init__(self, lanes: Lanes, groups: int, features: int, lam: float | Tensor) -> None:
        """`lam` is one number, or float64 [lanes, 1]."""
        self.groups, self.lam = groups, lam
        lams = lam.flatten().tolist() if isinstance(lam, Tensor) else [lam]
        self.mean = lanes.zeros(groups, features, dtype=torch.float64)
        self.root = lanes.zeros(groups, features, features, dtype=torch.float64)
        deviations = self.mean.new_tensor([each**-0.5 for each in lams])  # torch would round them otherwise
        self.root.diagonal(dim1=2, dim2=3).copy_(deviations[:, None, None])
        self.count = lanes.zeros(groups, dtype=torch.float64)  # rows
        self.residual = lanes.zeros(groups, dtype=torch.float64)  # the least value of the ridge loss

    def predict(self, weights: Tensor, contexts: Contexts) -> Tensor:
        """x'w for `weights` [lanes, groups, features], as [lanes, events, arms]."""
        if contexts.per_arm:
            return (contexts.x.flatten(1, 2).double() @ weights.mT).view(contexts.x.shape[:3])
        return contexts.x.flatten(2).double() @ weights.mT

    def mean_and_deviation(self, contexts: Contexts) -> tuple[Tensor, Tensor]:
        """x'mean and sqrt(x'A^-1 x), each [lanes, events, arms]."""
        if contexts.per_arm:
            deviation = (
                (contexts.x.flatten(1, 2).double() @ self.root[:, 0]).norm(dim=2).view(contexts.x.shape[:3])
            )
        else:
            deviation = (contexts.x.flatten(2).double()[:, None] @ self.root).norm(dim=3).mT
        return self.predict(self.mean, contexts), deviation

    def sample(self, normals: Tensor) -> Tensor:
        """mean + S normals, for `normals` [lanes, groups, features] that already carry the noise's scale."""
        return self.mean + (self.root @ normals.double()[..., None]).squeeze(3)

    def add(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        """One row a lane: x [lanes, 1, *shape], `arm` and `reward` [lanes, 1]."""
        played = membership(arm, self.groups)[..., None]  # [lanes, groups, 1, 1]
        row = x.flatten(2).double()[:, None] * played  # a row of zeros changes nothing
        spread = row @ self.root  # [lanes, groups, 1, features]
        gain = self.root @ spread.mT
        shrink = 1 / (1 + spread.square().sum(3, keepdim=True))
        error = reward[:, :, None, None] * played - row @ self.mean[..., None]
        self.mean += (shrink * error * gain).squeeze(3)
        self.root.addcmul_(gain * shrink / (1 + shrink.sqrt()), spread, value=-1)
        self.residual += (shrink * error.square()).flatten(1)
        self.count += played.flatten(1)

    def add_weighted(self, x: Tensor, arm: Tensor, reward: Tensor, weight: float) -> None:
        """As `add`, for a row whose squared error counts `weight` times."""
        if weight != 1:
            x, reward = x * weight**0.5, reward * weight**0.5
        self.add(x, arm, reward)

    def matched(self, before: Tensor, after: Tensor, arms: Tensor, steps: int) -> Tensor:
        """The covariance under which the rows `after` have the variances that the rows `before` have now."""
        old, new = (GroupedRows(x, arms, self.groups, None) for x in (before, after))
        return match_variances(self.root @ self.root.mT, old, new, steps)

    def assume(self, covariance: Tensor) -> Tensor:
        """Take on this covariance, and return its inverse."""
        root, inverse_root = roots(covariance)
        self.root.copy_(root)
        return inverse_root @ inverse_root.mT

    def rebuild_from_moments(self, moments: Tensor, counts: Tensor) -> None:
        """Start again from each group's sum of [x, reward][x, reward]', and its number of rows."""
        self.count.copy_(counts)
        self._solve(moments, None)

    def rebuild_on_features(self, network: Network, params: Tensor, history: History) -> None:
        """`rebuild` from the last hidden layer of every stored row."""
        stored = history.everything()
        self.rebuild(network.hidden(params, stored), stored.arms, history.rewards[:, : history.count])

    def rebuild(self, x: Tensor, arms: Tensor, rewards: Tensor, prior: Prior | None = None) -> None:
        """Start again from these rows, and from `prior` if not from (lam I, 0)."""
        rows = GroupedRows(x, arms, self.groups, rewards)
        self.count.copy_(rows.counts())
        self._solve(rows.outer_sums(), prior)

    def solve(self, moments: Tensor) -> None:
        """Start again from (lam I, 0) and each group's sum of [x, reward][x, reward]'. `count` stays."""
        self._solve(moments.clone(), None)

    def _solve(self, moments: Tensor, prior: Prior | None) -> None:
        """It uses `moments` up."""
        precision, pull, squares = moments[..., :-1, :-1], moments[..., :-1, -1:], moments[..., -1, -1]
        if prior is None:
            precision.diagonal(dim1=2, dim2=3).add_(
                self.lam[..., None] if isinstance(self.lam, Tensor) else self.lam
            )
        else:
            prior_pull = prior[0] @ prior[1][..., None]
            precision += prior[0]
            pull += prior_pull
            squares += (prior[1] * prior_pull.squeeze(3)).sum(2)
        self.root.copy_(roots(precision)[1])
        whitened = self.root.mT @ pull
        self.mean.copy_((self.root @ whitened).squeeze(3))
        self.residual.copy_((squares - whitened.square().sum((2, 3))).clamp_(min=0))
