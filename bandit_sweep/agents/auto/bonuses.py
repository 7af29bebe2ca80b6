"""The blend's scores. Three bonuses, each a function below, follow the noise that the blend leaves:

bound = sigmoid(logit + context bonus) + neglect bonus
score = bound + hope bonus
"""

from torch import Tensor

from bandit_sweep.agents.auto.blend import Moments, blended, in_reward_units

CONTEXT_WEIGHT, LEAST_SQUARED_LENGTH = 1.4, 2
NEGLECT_WEIGHT = 0.4
HOPE_WEIGHT, MOST_HOPE, HOPED_DEVIATIONS = 0.06, 0.9, 2.5


def context_bonus(deviation: Tensor, squared_length: Tensor) -> Tensor:
    """Large for a lone category. Small among many features, which make the arms take turns anyway."""
    return CONTEXT_WEIGHT * deviation / squared_length.clamp(min=LEAST_SQUARED_LENGTH)


def neglect_bonus(noise: Tensor, pulls: Tensor) -> Tensor:
    """As in MOSS (Audibert and Bubeck 2009), it goes to the arms with few pulls, so none is given up."""
    neglect = (pulls.mean(2, keepdim=True) / pulls).clamp(min=1).log()
    return NEGLECT_WEIGHT * noise * (neglect / pulls).sqrt()


def hope_bonus(deviation: Tensor, bound: Tensor, moments: Moments) -> Tensor:
    """Where no arm is known to pay as a good arm does in a good context, the least known one is tried."""
    explained_variance = moments.squared_reward - moments.reward.square() - moments.squared_error
    hope = (moments.reward + HOPED_DEVIATIONS * explained_variance.clamp(min=0).sqrt()).clamp(max=1)
    return (HOPE_WEIGHT * deviation).clamp(max=MOST_HOPE) * (hope - bound).clamp(min=0)


def scores_of(
    logits: Tensor,
    w: Tensor,
    revision: Tensor | float,
    x: Tensor,
    deviation: Tensor,
    pulls: Tensor | None,
    sums: Tensor,
    rows: int,
    exploration: Tensor | float,
    low: Tensor,
    span: Tensor,
) -> Tensor:
    """x and its `deviation` are the firm regression's. Only lasting arms have `pulls`."""
    moments = Moments(*(sums / (rows + 1)).view(-1, 4, 1, 1).unbind(1))
    noise = moments.squared_error.sqrt() * exploration
    # The regression's deviation is for the noise of clicks, so it is scaled to the noise that was seen.
    deviation = deviation * (noise / moments.click_variance.sqrt())
    squared_length = x.reshape(*logits.shape[:2], logits.shape[2] if pulls is None else 1, -1).square().sum(3)

    bound = (blended(logits, w) + revision + context_bonus(deviation, squared_length)).sigmoid()
    if pulls is not None:
        bound = bound + neglect_bonus(noise, pulls[:, None] + 1)
    return in_reward_units(bound + hope_bonus(deviation, bound, moments), low, span)
