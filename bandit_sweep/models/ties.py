"""The probabilities of a rule that takes the highest score, and breaks ties at random."""

import torch
from torch import Tensor


def shared_among_best(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Float64 [lanes, events, arms]. NaN for an event in which a score on offer is not finite."""
    health = (scores if mask is None else scores.where(mask, 0.0)).sum(2, keepdim=True)
    if mask is not None:
        scores = scores.where(mask, -torch.inf)
    best = (scores == scores.amax(2, keepdim=True)).double()
    return best.div_(best.sum(2, keepdim=True)).add_(0 * health)
