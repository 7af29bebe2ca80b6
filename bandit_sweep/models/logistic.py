"""Logistic regression with a Gaussian posterior, as a ridge regression on reweighted rows.

Around a logit g, with p = sigmoid(g) and v = p (1 - p), the log loss of a target y in [0, 1] is the squared
loss of the row sqrt(v) x and the target sqrt(v) g + (y - p) / sqrt(v). Adding that row is a step of the
extended Kalman filter, and rebuilding from all such rows is a step of Newton's method.
"""

from torch import Tensor

from bandit_sweep.models.ridge import Ridge

LONGEST_STEP = 10  # of a logit, for one row. A confident mistake would ask for 1 / p


def linearised(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """What each row is multiplied by, and its new target."""
    p = logits.sigmoid()
    errors = targets - p
    scales = (p - p * p).clamp(min=errors.abs() / LONGEST_STEP + 1e-12).sqrt()
    return scales, errors / scales + scales * logits


def newton_step(ridge: Ridge, x: Tensor, arms: Tensor, targets: Tensor) -> None:
    """On the rows x [lanes, rows, features], from the ridge's present mean."""
    logits = (x.double() @ ridge.mean.mT).gather(2, arms[..., None] % ridge.groups).squeeze(2)
    scales, targets = linearised(logits, targets)
    ridge.rebuild(x * scales[..., None].to(x.dtype), arms, targets)
