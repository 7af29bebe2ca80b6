"""How far the blend has earned its place beside the pooled model. Each row is judged before it is learnt.

    trust = sigmoid(evidence)
    caution = doubt^4, the share of that trust which passes to the clustered model

The evidence is the log of a Gaussian likelihood ratio: of the blend's predictions, against the arms' means.
It starts above 0, as nothing can be earned before the arms have been tried, and that credit runs out. It has
a floor, so that features which only later prove useful have little to make up for.

Features may predict well only because some contexts are easy for every arm. The blend's differences between
the arms are then mostly noise. So the doubt is the part of the evidence that the pooled model earns too, and
it counts in full only where rewards are noisy. The fourth power leaves the blend in charge as long as it
earns much that the pooled model does not.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

CREDIT, CREDIT_ROUNDS = 0.6, 40  # Each arm brings so much evidence, which runs out over so many rounds.
WIDE = 100  # Beyond so many features an early fit is mostly noise, and at twice that there is no credit.
LEAST_EVIDENCE = -3.0
OWN_SHARE = 0.8  # There is no doubt if the pooled model misses that share of what the blend earns.
DOUBTFUL = 0.7  # The doubt is full when the blend's own share falls short by that fraction.
PRIOR_EVIDENCE = 3.0  # of that share
NOISY = 0.15  # a mean squared error, in shares of the rewards' range


class Record(NamedTuple):
    """Sums over the rows so far."""

    rows: Tensor
    squared_error: Tensor  # the blend's
    credit: Tensor  # the part of the evidence that has yet to run out
    evidence: Tensor
    beyond_means: Tensor  # the log likelihood ratio, with no credit and a floor of 0
    beyond_pooled: Tensor  # the same against the pooled model

    @staticmethod
    def first(arms: int, features: int) -> list[float]:
        credit = CREDIT * arms * min(max(2 - features / WIDE, 0), 1)
        return [0, 0, credit, credit, 0, 0]

    @classmethod
    def of(cls, sums: Tensor) -> Self:
        """Of `sums` [lanes, 6], each as [lanes, 1]."""
        return cls(*sums[..., None].unbind(1))

    def after(self, of_means: Tensor, of_pooled: Tensor, of_blend: Tensor, arms: int) -> Tensor:
        """The sums after a row on which the three made these errors. An arm's first pull proves nothing."""
        rows, squared_error = self.rows + 1, self.squared_error + of_blend.square()
        weight = (rows - arms).clamp(0, 1) / (2 * squared_error / rows + 1e-12)
        gain, own_gain = (weight * (error.square() - of_blend.square()) for error in (of_means, of_pooled))
        expiring = self.credit.clamp(max=CREDIT / CREDIT_ROUNDS)
        evidence = (self.evidence + gain - expiring).clamp(min=LEAST_EVIDENCE)
        earned = (self.beyond_means + gain).clamp(min=0), (self.beyond_pooled + own_gain).clamp(min=0)
        return torch.cat([rows, squared_error, self.credit - expiring, evidence, *earned], 1)

    def doubt(self, span: Tensor) -> Tensor:
        """From 0 to 1."""
        own = self.beyond_pooled + self.credit / CREDIT + PRIOR_EVIDENCE
        own = own / (OWN_SHARE * self.beyond_means + PRIOR_EVIDENCE)
        noise = self.squared_error / (self.rows + 1) / span.square()
        return ((1 - own) / DOUBTFUL).clamp(0, 1) * (noise / NOISY).clamp(max=1)

    def trust_and_caution(self, doubt: Tensor) -> tuple[Tensor, Tensor]:
        return self.evidence.sigmoid(), doubt.square().square()
