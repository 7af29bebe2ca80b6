"""How much each event of an update counts, given its propensity.

As in a fit to a log, the weight is the square root of the inverse propensity, and the inverse itself only
where the events show that to be needed. An event of a uniform choice counts as 1 either way.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_HEAVIEST = 100
_BIASED = 6  # the mean square of the arms' differences, each in its own standard errors


def event_weights(
    propensities: NDArray[Any], on_offer: NDArray[Any], arms: NDArray[Any], errors: NDArray[Any]
) -> NDArray[np.float64]:
    """`errors` are the rewards less the policy's predictions. An event with no propensity counts as 1."""
    inverse = np.nan_to_num(1 / (on_offer * propensities), nan=1)
    weights = inverse if _is_biased(inverse.clip(max=_HEAVIEST), arms, errors) else np.sqrt(inverse)
    return np.asarray(weights.clip(max=_HEAVIEST))


def _is_biased(inverse: NDArray[Any], arms: NDArray[Any], errors: NDArray[Any]) -> bool:
    """Whether an arm's errors differ between the events in which it was likely and those in which it was not.

    That happens where the logging policy knew something that the features do not hold.
    """
    _, arms, counts = np.unique(arms, return_inverse=True, return_counts=True)
    unusual, errors = (values - (np.bincount(arms, values) / counts)[arms] for values in (inverse, errors))
    sums, squares = (np.bincount(arms, (unusual * errors) ** power) for power in (1, 2))
    # One click is added to each variance, which would be nearly 0 for an arm whose rare events have had none.
    one_click = np.bincount(arms, unusual**4) / np.bincount(arms, unusual**2).clip(min=1e-12)
    return bool((sums**2 / (squares + one_click + 1e-12)).mean() > _BIASED)
