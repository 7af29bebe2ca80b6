"""The cautious model, in which the context cannot change which arm is best.

    reward = the mean of all rewards + slopes'z + the arm's advantage
    bound = reward + NOISE_WEIGHT sqrt(variance ln(all pulls / n) / (n + PRIOR_PULLS))

The arm has had n pulls, and z is the context, centred and of length about 1. All arms share the slopes, which
say how easy a context is, so an arm that was tried only in hard contexts is not taken for a bad one. Each
advantage starts at 0: an arm is presumed to pay as the agent earns, until its own rewards say otherwise.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bandit_sweep.agents.auto.blend import as_shares
from bandit_sweep.agents.auto.clustered import ClusteredModel
from bandit_sweep.agents.auto.safe_arm import jackpot_bonus, risk_bonus
from bandit_sweep.agents.auto.trust import Record
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.state import Stateful
from bandit_sweep.models.backends import new_ridge

SLOPE_PRECISION, PRIOR_PULLS = 3.0, 3.0  # The slopes' prior, and an advantage's, is worth so many rows.
NOISE_WEIGHT = 0.85
FAIR_PULLS, FAIR_SHARE = 16, 1 / 3  # A fair trial is so many pulls, or that share of the average arm's.
PRIOR_SQUARES = 0.01  # So there is some variance before any reward has differed.
_TINY = 1e-12

Caller = Callable[..., Any]  # calls a formula, fused or not
Range = tuple[Tensor, Tensor]  # the rewards' low end and their span


def noise_bonus(losses: Tensor, variance: Tensor, pulls: Tensor, neglect: Tensor) -> Tensor:
    """An arm's variance is its own, but at least that of all arms: a few equal rewards prove nothing."""
    own = ((losses + PRIOR_PULLS * variance) / (pulls + PRIOR_PULLS)).clamp(min=variance)
    return NOISE_WEIGHT * (own * neglect / (pulls + PRIOR_PULLS)).sqrt()


def trial_bonus(doubt: Tensor, pulls: Tensor, all_pulls: Tensor) -> Tensor:
    """Where some contexts are hard for every arm, the other bonuses win only there, and an arm would never
    be seen at its best. So this one, in spans of the rewards, gives each a fair trial in whatever comes."""
    due = (FAIR_PULLS * (2 * doubt).square().clamp(max=1)).clamp(max=FAIR_SHARE * all_pulls / pulls.shape[2])
    return (due - pulls).clamp(0, 1)


def scores_beside(
    of_blend: Tensor,
    of_clusters: Tensor,
    ease: Tensor,
    advantages: Tensor,
    pulls: Tensor,
    losses: Tensor,
    mean: Tensor,
    record: Tensor,
    exploration: Tensor | float,
    low: Tensor,
    span: Tensor,
) -> Tensor:
    """`ease` is slopes'z. Each arm's least ridge loss, in `losses`, includes what its prior costs."""
    doubt = Record.of(record).doubt(span)
    trust, caution = (share[..., None] for share in Record.of(record).trust_and_caution(doubt))
    advantages, pulls, losses, mean = (
        advantages[:, None, :, 0],
        pulls[:, None],
        losses[:, None],
        mean[:, None],
    )
    all_pulls = (pulls + 1).sum(2, keepdim=True)
    variance = (losses.sum(2, keepdim=True) + PRIOR_SQUARES) / all_pulls
    neglect = (all_pulls / (pulls + 1)).log()
    bound = mean + ease + advantages + exploration * noise_bonus(losses, variance, pulls, neglect)

    of_prior = advantages.square() * PRIOR_PULLS * (pulls + PRIOR_PULLS) / pulls.clamp(min=1)
    for_risk = risk_bonus((losses - of_prior).clamp(min=0), pulls, neglect)
    for_jackpots = jackpot_bonus(mean - low[:, None], variance, pulls, neglect)
    for_trial = span[:, None] * trial_bonus(doubt[..., None], pulls, all_pulls)
    of_contexts = (1 - caution) * of_blend + caution * of_clusters
    return trust * of_contexts + (1 - trust) * bound + exploration * (for_risk + for_jackpots + for_trial)


def learning_step(
    reward: Tensor, of_blend: Tensor, mean: Tensor, ease: Tensor, advantage: Tensor, record: Tensor, arms: int
) -> tuple[Tensor, ...]:
    """The new `record`, and the targets of the slopes and of the played arm's advantage."""
    of_means = reward - mean - advantage
    record = Record.of(record).after(of_means, of_means - ease, reward - of_blend, arms)
    return record, of_means, reward - mean - ease


class PooledModel(Stateful):
    rebuilt = ("_one",)

    def __init__(self, lanes: Lanes, arms: int, features: int) -> None:
        self.slopes = new_ridge(lanes, 1, features, SLOPE_PRECISION)
        self.advantages = new_ridge(lanes, arms, 1, PRIOR_PULLS)
        self.clustered = ClusteredModel(lanes, arms, features)
        self.mean = lanes.zeros(1, dtype=torch.float64)
        self.centre, self.scale = lanes.zeros(1, features), lanes.zeros(1, 1)
        self.record = self.mean + self.mean.new_tensor(Record.first(arms, features))
        self._one = lanes.zeros(1, 1) + 1

    def beside(
        self, of_blend: Tensor, x: Tensor, exploration: Tensor | float, range_: Range, computed: Caller
    ) -> Tensor:
        """The three models' scores, weighed. With no exploration they are predictions."""
        z, arms = self._standardised(x), self.advantages
        of_clusters = self.clustered.bounds(z, exploration, *range_, computed)
        own = self._ease(z), arms.mean, arms.count, arms.residual, self.mean, self.record
        return computed(scores_beside, of_blend, of_clusters, *own, exploration, *range_)

    def learn(
        self,
        x: Tensor,
        arm: Tensor,
        reward: Tensor,
        of_blend: Tensor,
        range_: Range,
        weight: float,
        computed: Caller,
    ) -> None:
        """`of_blend` is the reward that the blend predicted. Each part learns what the other leaves."""
        z, arms = self._standardised(x), self.advantages
        parts = self.mean, self._ease(z)[:, 0], arms.mean[..., 0].gather(1, arm)
        self.record, for_slopes, for_arm = computed(
            learning_step, reward, of_blend, *parts, self.record, arms.groups
        )
        self.slopes.add_weighted(z, arm, for_slopes, weight)
        arms.add_weighted(self._one, arm, for_arm, weight)
        self.clustered.learn(z, arm, reward, range_, weight, computed)

    def refit(self, x: Tensor, arms: Tensor, rewards: Tensor, range_: Range) -> None:
        """Start again from these rows, by backfitting."""
        self.mean, self.centre = rewards.double().mean(1, keepdim=True), x.mean(1, keepdim=True)
        squared_length = (x - self.centre).square().sum(2, keepdim=True).mean(1, keepdim=True)
        self.scale = squared_length.rsqrt().where(squared_length > _TINY, 0.0)
        z, surplus = self._standardised(x), rewards - self.mean
        for _ in range(2):
            self.slopes.rebuild(z, arms, surplus - self.advantages.mean[..., 0].gather(1, arms))
            self.advantages.rebuild(torch.ones_like(z[..., :1]), arms, surplus - self._ease(z)[..., 0])
        self.clustered.refit(z, arms, as_shares(rewards, *range_))

    def _standardised(self, x: Tensor) -> Tensor:
        return (x.flatten(2) - self.centre).mul_(self.scale)

    def _ease(self, z: Tensor) -> Tensor:
        """[lanes, events, 1]"""
        return self.slopes.predict(self.slopes.mean, Contexts(z, False))
