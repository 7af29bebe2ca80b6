"""Two bonuses for where the favourite arm is safe: it always pays about the same.

Every other bonus follows the noise that was seen, and so vanishes there. The agent would then keep to the
safe arm for good, however much another pays in the right context. These two are 0 where all arms are noisy.

`neglect` is ln(all pulls / the arm's pulls), so both go on growing for an arm that is not played.
"""

from torch import Tensor

from bandit_sweep.agents.auto.blend import of_others

JACKPOT_WEIGHT, QUIET_DEVIATIONS = 1.8, 11.0
LEAST_SIZE = 0.1  # On a scale of 0 to 1 that allows for rare jackpots, the usual reward is near 0.
RISK_WEIGHT, RISKY_RATIO = 2.5, 4.0


def jackpot_bonus(size: Tensor, variance: Tensor, pulls: Tensor, neglect: Tensor) -> Tensor:
    """Rewards that hardly vary, for their `size`, give no hint of a rare large one, so it is looked for.

    This is the term for the range in Bernstein's inequality.
    """
    beyond_noise = (size.clamp(min=LEAST_SIZE) - QUIET_DEVIATIONS * variance.sqrt()).clamp(min=0)
    return JACKPOT_WEIGHT * beyond_noise * neglect / (pulls + 2)


def risk_bonus(squares: Tensor, pulls: Tensor, neglect: Tensor) -> Tensor:
    """An arm with far more noise than the others needs far more pulls. `squares` are around its mean."""
    own, others = squares / (pulls + 1), of_others(squares).clamp(min=0) / (of_others(pulls) + 1)
    excess = (own.sqrt() - RISKY_RATIO * others.sqrt()).clamp(min=0)
    return RISK_WEIGHT * excess * (neglect / (pulls + 2)).sqrt()
