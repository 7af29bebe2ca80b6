"""The blend of predictors. Each gives a logit f_k of an arm's reward, taken as a share of the rewards' range:

    a network, with its parameters averaged over recent fits
    a logistic regression on nothing, which is the arm's mean
    two on the context, one with a firm prior and one with a weak prior
    what the arm paid in the nearest stored rows, as a correction to the others
    what its rivals, the other arms, paid in those rows
    a linear discriminant of the contexts in which each arm has paid

    logit = w_0 + sum w_k f_k

w is itself a logistic regression, on each row's logits from before that row was learnt, so a predictor that
fits noise loses its weight. The first five weights are at least 0. The last two predictors compare the arms,
and their weights may have either sign, so nothing is assumed of how the arms' rewards go together.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from bandit_sweep.models.logistic import linearised

# The order of the logits. ONE is the constant 1, for w_0. Without a discriminant it is the last.
NETWORK, MEAN, FIRM, WEAK, NEARBY, ONE, RIVALS, DISCRIMINANT = range(8)
# The prior of w, as its mean and its precision, without the last two predictors and with them.
SHORT_PRIOR = (0.4, 0.2, 0.3, 0.1, 0.5, 0.0), 20.0
FULL_PRIOR = (0.3, 0.1, 0.15, 0.05, 0.5, 0.0, -0.1, 0.25), 7.0
MEAN_PRECISION, FIRM_PRECISION, WEAK_PRECISION = 0.2, 1.0, 0.01  # of the regressions' priors
PRIOR_ROWS = 0.5  # So many of the nearest rows count as much as what the other predictors expect.
LEAST_POSTERIOR = 0.003  # The discriminant is never believed to be surer than this.
HALF_HEARD = 2.0  # The discriminant's logit is halved for an arm that has paid so many times.


class Moments(NamedTuple):
    """Means over the rows so far, with p the blend's prediction and y the reward as a share."""

    squared_error: Tensor  # (y - p)^2
    click_variance: Tensor  # p (1 - p), the squared error that clicks would leave
    reward: Tensor
    squared_reward: Tensor

    @staticmethod
    def terms(p: Tensor, y: Tensor) -> Tensor:
        """What each row adds to the four sums, [lanes, rows, 4]."""
        return torch.stack([(y - p).square(), p * (1 - p), y, y.square()], 2)


def as_shares(rewards: Tensor, low: Tensor, span: Tensor) -> Tensor:
    """Shares of the range at the last refit. Until the next, a reward outside it counts as its end."""
    return ((rewards - low) / span).clamp(0, 1)


def in_reward_units(shares: Tensor, low: Tensor, span: Tensor) -> Tensor:
    return low[..., None] + span[..., None] * shares


def blended(logits: Tensor, w: Tensor) -> Tensor:
    """For `logits` [lanes, events, arms, predictors]."""
    return (logits * w[:, None]).sum(3)


def of_others(values: Tensor) -> Tensor:
    """For each arm, the sum over the other arms."""
    return values.sum(2, keepdim=True) - values


def logits_of(
    f: Tensor,
    means: Tensor,
    firm: Tensor,
    weak: Tensor,
    nearby: Tensor | None,
    posterior: Tensor | None,
    payments: Tensor | None,
    w: Tensor,
    low: Tensor,
    span: Tensor,
) -> Tensor:
    """[lanes, events, arms, predictors]. `posterior` and `payments` are the discriminant's."""
    zeros = torch.zeros_like(firm)
    logits = [f.double(), means[:, None, :, 0].expand_as(f), firm, weak, zeros, torch.ones_like(firm)]
    if posterior is not None and payments is not None:
        q, heard = posterior.clamp(LEAST_POSTERIOR, 1 - LEAST_POSTERIOR), payments / (payments + HALF_HEARD)
        logits += [zeros, (q / (1 - q)).log() * heard[:, None]]
    p = blended(torch.stack(logits, 3), w).sigmoid()

    # The factor 4 makes a logit of a share, by the logit's tangent at a half.
    rows, paid = (zeros, zeros) if nearby is None else nearby.unbind(0)
    paid = (paid - rows * low[..., None]) / span[..., None]
    logits[NEARBY] = 4 * (paid - rows * p) / (rows + PRIOR_ROWS)
    if posterior is not None:
        all_rows = rows.sum(2, keepdim=True) + PRIOR_ROWS
        logits[RIVALS] = 4 * of_others(paid + PRIOR_ROWS * posterior * p) / all_rows
    return torch.stack(logits, 3)


def filter_step(
    logits: Tensor, w: Tensor, x: Tensor, reward: Tensor, sums: Tensor, low: Tensor, span: Tensor
) -> tuple[Tensor, ...]:
    """The reward that the blend predicted, and the new `sums`. Then the rows, and then the targets, on which
    the three regressions and the blend take a step of the extended Kalman filter, each from its own logit.

    `logits` [lanes, 1, predictors] and x are the played arm's.
    """
    y, blend, x = as_shares(reward, low, span), (logits * w).sum(2), x.flatten(2)
    features, p = (torch.ones_like(y[..., None]), x, x, logits), blend.sigmoid()
    scales, targets = linearised(torch.cat([logits[:, 0, MEAN : WEAK + 1], blend], 1), y)
    rows = (own * scale for own, scale in zip(features, scales[..., None, None].unbind(1), strict=True))
    return low + span * p, sums + Moments.terms(p, y)[:, 0], *rows, *targets[..., None].unbind(1)
