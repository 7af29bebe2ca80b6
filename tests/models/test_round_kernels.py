"""The kernels that choose an arm and keep the history give exactly what torch does."""

import pytest
import torch

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models import best_arm, fused_rounds
from bandit_sweep.models.history import History


@pytest.mark.parametrize("masked", [False, True])
def test_the_best_arm_with_ties_padding_and_nan(masked):
    rng = torch.Generator().manual_seed(0)
    scores = torch.randint(-2, 1, (3, 200, 5), generator=rng).float()
    scores[1, ::7, 2], scores[2, ::5, 4] = torch.nan, torch.inf
    priority = torch.rand(3, 1, 6, generator=rng, dtype=torch.float64)
    mask = (torch.rand(3, 200, 5, generator=rng) < 0.5) | (torch.arange(5) == 3) if masked else None
    (arms, health), (expected, sums) = (
        one.best_arms(scores, priority, mask) for one in (fused_rounds, best_arm)
    )
    healthy = sums.isfinite()
    assert torch.equal(health.isfinite(), healthy) and not healthy.all()
    assert torch.equal(arms[healthy], expected[healthy]) and 0 <= arms.min() <= arms.max() < 5
    with pytest.raises(ValueError, match="5 scores, for at most 4 arms"):
        fused_rounds.best_arms(scores, priority[..., :4], mask)


@pytest.mark.parametrize("limit", [None, 4])
def test_the_history_as_it_grows_or_forgets(limit):
    rng, lanes = torch.Generator().manual_seed(0), Lanes((0, 1, 2), torch.device("cpu"))
    both = [
        kind(Problem(5, (2, 1, 3), False, 3), lanes, limit) for kind in (fused_rounds.FusedHistory, History)
    ]
    for _ in range(9):
        x, arm = torch.randn(3, 1, 2, 1, 3, generator=rng), torch.randint(5, (3, 1), generator=rng)
        reward, uniforms = torch.rand(3, 12, generator=rng, dtype=torch.float64).split([1, 11], 1)
        noise, results = torch.randn(3, 11, generator=rng), []
        for history in both:
            history.add(x, arm, reward)
            batch = history.sample(uniforms)
            results.append(
                [*batch[:4], history.lowest, history.highest, history.one_for_each_row(batch.rows, noise)]
            )
        torch.testing.assert_close(*results, rtol=0, atol=0)
