"""The model for where contexts differ mostly in how easy they are, and arms a little from topic to topic.

    logit = shared'u + arm'u
    bound = sigmoid(logit + DEVIATION_WEIGHT deviation + NEGLECT_WEIGHT sqrt(ln(all pulls / n) / (n + 3)))

u says how far a context belongs to each of some clusters, which k-means finds among the stored contexts, and
ends with a constant. The weights that all arms share have a weak prior and each arm's own a firm one, so an
arm is taken to find a cluster as easy as the others do until many of its rewards say otherwise.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bandit_sweep.agents.auto.blend import as_shares, in_reward_units
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.backends import new_ridge
from bandit_sweep.models.logistic import linearised

CLUSTERS, LLOYD_STEPS, MOST_CLUSTERED = 32, 8, 2048  # The last is in rows.
LEAST_MEMBERS = 8  # A smaller cluster is dropped, as a policy's file would show its rows.
SHARPNESS = 4.0  # of the memberships, for contexts of length about 1
SHARED_PRECISION, ARM_PRECISION, CONSTANT = 0.35, 3.0, 1.7
DEVIATION_WEIGHT, NEGLECT_WEIGHT = 0.36, 1.0
_DROPPED = -100.0  # a cluster's bias


def bounds_of(
    shared: Tensor,
    own: Tensor,
    deviation: Tensor,
    pulls: Tensor,
    exploration: Tensor | float,
    low: Tensor,
    span: Tensor,
) -> Tensor:
    neglect = ((pulls + 1).sum(1, keepdim=True) / (pulls + 1)).log()
    bonus = DEVIATION_WEIGHT * deviation + NEGLECT_WEIGHT * (neglect / (pulls + 3)).sqrt()[:, None]
    return in_reward_units((shared + own + exploration * bonus).sigmoid(), low, span)


def filter_step(
    u: Tensor, shared: Tensor, own: Tensor, reward: Tensor, low: Tensor, span: Tensor
) -> tuple[Tensor, ...]:
    """The row of an extended Kalman filter's step, and the targets of the shared weights and of the arm's."""
    scale, target = linearised(shared + own, as_shares(reward, low, span))
    return u * scale[..., None], target - scale * own, target - scale * shared


class ClusteredModel(Stateful):
    """Its methods take z, the contexts centred and of length about 1."""

    def __init__(self, lanes: Lanes, arms: int, features: int) -> None:
        self.centres, self.biases = lanes.zeros(features, CLUSTERS), lanes.zeros(1, CLUSTERS)
        self.mean, self.scale = lanes.zeros(1, CLUSTERS), lanes.zeros(1, 1)  # of the memberships
        self.shared = new_ridge(lanes, 1, CLUSTERS + 1, SHARED_PRECISION)
        self.own = new_ridge(lanes, arms, CLUSTERS + 1, ARM_PRECISION)

    def bounds(
        self, z: Tensor, exploration: Tensor | float, low: Tensor, span: Tensor, computed: Callable[..., Any]
    ) -> Tensor:
        """With no exploration they are predictions."""
        u = Contexts(self._features(z), False)
        parts = self.shared.predict(self.shared.mean, u), *self.own.mean_and_deviation(u)
        return computed(bounds_of, *parts, self.own.count, exploration, low, span)

    def learn(
        self,
        z: Tensor,
        arm: Tensor,
        reward: Tensor,
        range_: tuple[Tensor, Tensor],
        weight: float,
        computed: Callable[..., Any],
    ) -> None:
        u = self._features(z)
        row, for_shared, for_arm = computed(filter_step, u, *self._logits(u, arm), reward, *range_)
        self.shared.add_weighted(row, arm, for_shared, weight)
        self.own.add_weighted(row, arm, for_arm, weight)

    def refit(self, z: Tensor, arms: Tensor, shares: Tensor) -> None:
        """Start again from these rows: new clusters, and then Newton's method on each part in turn."""
        self._cluster(z[:, -MOST_CLUSTERED:])
        memberships = self._memberships(z)
        self.mean = memberships.mean(1, keepdim=True)
        squared_length = (memberships - self.mean).square().sum(2, keepdim=True).mean(1, keepdim=True)
        self.scale = squared_length.rsqrt().where(squared_length > 1e-6, 0.0)
        u = self._features(z)
        self.shared.mean.zero_()
        self.own.mean.zero_()
        for part in (self.shared, self.own) * 3:
            shared, own = self._logits(u, arms)
            scales, targets = linearised(shared + own, shares)
            other = own if part is self.shared else shared
            part.rebuild(u * scales[..., None].to(u.dtype), arms, targets - scales * other)

    def _cluster(self, z: Tensor) -> None:
        """Lloyd's algorithm, from evenly spaced rows."""
        rows = z.shape[1]
        count = max(min(rows // (2 * LEAST_MEMBERS), CLUSTERS), 1)
        centres = z[:, :: rows // count][:, :count]
        for _ in range(LLOYD_STEPS):
            nearest = (2 * z @ centres.mT - centres.square().sum(2)[:, None]).argmax(2)
            members = (nearest[:, None] == torch.arange(count, device=z.device)[:, None]).to(z.dtype)
            sizes = members.sum(2, keepdim=True)
            centres = members @ z / sizes.clamp(min=1)
        centres, is_kept = centres * (sizes >= LEAST_MEMBERS), sizes.mT >= LEAST_MEMBERS
        biases = (-SHARPNESS / 2 * centres.square().sum(2)[:, None]).where(is_kept, _DROPPED)
        self.centres = torch.constant_pad_nd(SHARPNESS * centres.mT, (0, CLUSTERS - count)).contiguous()
        self.biases = torch.constant_pad_nd(biases, (0, CLUSTERS - count), _DROPPED)

    def _memberships(self, z: Tensor) -> Tensor:
        """In proportion to exp(-SHARPNESS / 2 * the squared distance from each cluster's centre)."""
        return torch.baddbmm(self.biases, z, self.centres).softmax(2)

    def _features(self, z: Tensor) -> Tensor:
        return torch.constant_pad_nd(self._memberships(z).sub_(self.mean).mul_(self.scale), (0, 1), CONSTANT)

    def _logits(self, u: Tensor, arms: Tensor) -> tuple[Tensor, Tensor]:
        """The two parts of the played arms', each [lanes, rows]."""
        shared, own = (part.predict(part.mean, Contexts(u, False)) for part in (self.shared, self.own))
        return shared[..., 0], own.gather(2, arms[..., None]).squeeze(2)
