"""How `auto` learns from a whole log: its predictors on most of the rows, and their blend on the rest.

It does not search the nearest rows, which is slow in bulk, and which would find each held-out row itself.
"""

from collections.abc import Iterator

import torch

from bandit_sweep.agents.auto import BLEND_PRECISION, ONE, PRIOR_WEIGHTS, Auto
from bandit_sweep.agents.shared.bulk import PART_ROWS, Rows, fit_network, newton_step, store
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.models.logistic import linearised

_FIRST_STEPS, _FIRST_PARTS = 6, 4  # Newton's first steps need only a few of the rows
_BLEND_STEPS = 8
_PINNED = 1e12  # the precision that holds a weight at 0


def study_auto(agent: Auto, rows: Rows) -> Iterator[None]:
    history, parts = store(agent.history, rows), rows.parts()
    agent.searches = False
    agent.low = history.lowest.clamp(max=0).double()
    agent.span = history.highest.clamp(min=1).double() - agent.low
    yield from fit_network(agent, rows, history)
    agent.average.copy_(agent.params)

    def sketched(part: slice) -> torch.Tensor:
        return agent._sketch(history.x[:, part])

    def ones(part: slice) -> torch.Tensor:
        return torch.ones_like(rows.rewards[:, part, None])

    regressions = [(agent.means, ones), (agent.firm, sketched), (agent.weak, sketched)]
    targets = agent.as_shares(rows.rewards)
    for ridge, features in regressions:
        for some in [parts[:_FIRST_PARTS]] * _FIRST_STEPS + [parts] * 2:
            yield from newton_step(ridge, rows, some, features, targets, rows.fitting_weights)
    _blend(agent, rows, targets)
    for ridge, features in regressions:
        yield from newton_step(ridge, rows, parts, features, targets, rows.weights)


def _blend(agent: Auto, rows: Rows, targets: torch.Tensor) -> None:
    """A logistic regression on the held-out rows. A weight that turns negative stays at 0."""
    (held, weights), per_arm, pieces = rows.held_out, agent.problem.per_arm, []
    for places in held.split(PART_ROWS // 8, 1):
        batch = agent.history.batch(places)
        x = batch.inputs()
        of_arms = agent.logits(Contexts(x[:, :, None] if per_arm else x, per_arm))
        pieces.append(of_arms.take_along_dim(batch.arms[..., None, None] % of_arms.shape[2], 2).squeeze(2))
    logits, targets, blend = torch.cat(pieces, 1), targets.gather(1, held), agent.blend

    pinned = torch.zeros_like(blend.mean, dtype=torch.bool)
    for _ in range(_BLEND_STEPS):
        scales, new_targets = linearised((logits * blend.mean).sum(2), targets)
        precision = torch.full_like(blend.mean, BLEND_PRECISION).masked_fill_(pinned, _PINNED).diag_embed()
        prior = precision, blend.mean.new_tensor(PRIOR_WEIGHTS) * ~pinned
        blend.rebuild(
            logits * (scales * weights.sqrt())[..., None], held, new_targets * weights.sqrt(), prior
        )
        pinned[..., :ONE] |= blend.mean[..., :ONE] < 0
        blend.mean[..., :ONE].clamp_(min=0)

    p = (logits * blend.mean).sum(2).sigmoid()
    terms = torch.stack([(targets - p).square(), p * (1 - p), targets, targets.square()], 2)
    shares = weights / weights.sum(1, keepdim=True).clamp(min=1)
    agent.sums += len(rows) * (terms * shares[..., None]).sum(1)
