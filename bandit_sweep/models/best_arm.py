"""The rule that takes the arm on offer with the highest score, and breaks ties at random."""

import torch
from torch import Tensor


def best_arms(scores: Tensor, priority: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The arms, and the sums of the scores on offer, for `scores` [lanes, events, pool].

    A sum that is not finite shows a failed lane. A tie goes to the highest `priority`, which is
    [lanes, 1, at least pool] and never negative.
    """
    scores, sums = _on_offer(scores, mask)
    beaten = scores < scores.amax(2, keepdim=True)
    return priority[:, :, : scores.shape[2]].masked_fill(beaten, -1).argmax(2), sums


def paid(payouts: Tensor, arms: Tensor) -> Tensor:
    """What `arms` [lanes, 1] pay, of `payouts` [lanes, pool]."""
    return payouts.gather(1, arms)


def shared_among_best(scores: Tensor, mask: Tensor | None) -> Tensor:
    """The rule's probabilities, float64 [lanes, events, arms]. NaN where a score on offer is not finite."""
    scores, sums = _on_offer(scores, mask)
    best = (scores == scores.amax(2, keepdim=True)).double()
    return best.div_(best.sum(2, keepdim=True)).add_(0 * sums[..., None])


def _on_offer(scores: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The scores, with -inf for an arm that is not on offer, and the sums of the others."""
    if mask is None:
        return scores, scores.sum(2)
    return scores.where(mask, -torch.inf), scores.where(mask, 0.0).sum(2)
