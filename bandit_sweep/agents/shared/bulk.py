"""Many logged rows at once, and the fits that take them in bulk. `engine/study.py` says who uses which.

A logging policy shows each arm mostly where it favours it, and a model that cannot fit everywhere would fit
only there. Weights of 1 / propensity undo that, but let a few rows decide the fit. Rows are weighted by
the square root, which is half-way; and fully where the fit proves `misled` even so.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from bandit_sweep.agents.shared.base import LaneAgent
from bandit_sweep.agents.shared.neural import NeuralAgent
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.per_lane import PerLane, per_model
from bandit_sweep.models.history import History
from bandit_sweep.models.network import Batch
from bandit_sweep.models.ridge import Ridge

_MISLED = 6  # the mean square of the arms' errors, each in its own standard errors
PASSES = 32  # through the rows, by a network's fit
STEPS = 2**11, 2**16  # the fewest and the most that it takes
_STEPS_A_CALL = 32
_LARGEST_BATCH = 1024  # stands in for `update.batch_size=null`
_MOST_HELD_OUT = 50_000
_PART_ROWS = 8192


@dataclass(frozen=True)
class Rows:
    """Each tensor is [lanes, rows]."""

    played: Callable[[slice], Tensor]  # the shown arms' contexts, [lanes, rows, *shape]
    contexts: Callable[[slice], Contexts]  # with every arm on offer
    arms: Tensor  # the shown ones' slots in `contexts`
    items: Tensor  # and what they are in the log
    rewards: Tensor  # float64, as the agent is to see them
    propensities: Tensor
    units: Tensor  # equal for rows that belong together
    skew_power: PerLane = 0.5

    def __len__(self) -> int:
        return self.arms.shape[1]

    @cached_property
    def weights(self) -> Tensor:
        """Their mean is 1."""
        weights = self.propensities**-self.skew_power
        return weights / weights.mean(1, keepdim=True)

    def parts(self) -> list[slice]:
        return [slice(start, min(start + _PART_ROWS, len(self))) for start in range(0, len(self), _PART_ROWS)]


def store(history: History, rows: Rows) -> History:
    """Fill an empty history that has room for them."""
    for part in rows.parts():
        history.x[:, part] = rows.played(part)
    history.arms[:, : len(rows)], history.rewards[:, : len(rows)] = rows.arms, rows.rewards
    history.added = len(rows)
    _note_range(history, rows)
    return history


def fit_ridge(ridge: Ridge, rows: Rows, features: Callable[[slice], Tensor]) -> Iterator[None]:
    """Weighted regression, from the prior, on `features` [lanes, rows, features] of each part of the rows."""
    lanes, groups, width = ridge.mean.shape
    moments, counts = ridge.mean.new_zeros(lanes, groups, width + 1, width + 1), torch.zeros_like(ridge.count)
    for part in rows.parts():
        scaled = torch.cat([features(part).flatten(2).double(), rows.rewards[:, part, None]], 2)
        scaled *= rows.weights[:, part, None].sqrt()
        for lane, of_rows in enumerate(rows.arms[:, part] % groups):
            sizes = of_rows.bincount(minlength=groups)
            counts[lane] += sizes
            for group, own in enumerate(scaled[lane, of_rows.argsort(stable=True)].split(sizes.tolist())):
                moments[lane, group].addmm_(own.T, own)
        yield
    ridge.rebuild_from_moments(moments, counts)


def fit_network(agent: NeuralAgent, rows: Rows, stored: History) -> Iterator[None]:
    """The agent's own optimiser and loss, on batches of the `stored` rows, drawn by weight.

    Live, a network sees new rows at every fit. Here it would learn the noise by heart, so a tenth of the
    units is held out. Each stage is twice as long as the last, and its parameters are averaged; the average
    that predicts the held-out rows best is kept.
    """
    _note_range(agent.history, rows)
    trainer, lanes = agent.trainer, len(agent.lanes)
    members = len(trainer.params) // lanes
    size = agent.training.batch_size or min(len(rows), _LARGEST_BATCH)

    def batch_of(places: Tensor) -> Batch:
        return agent.with_loss(stored.batch(places))

    one_in = max(10, len(rows) // _MOST_HELD_OUT)
    is_held = rows.units % one_in == one_in - 1
    held = (~is_held).byte().argsort(dim=1, stable=True)[:, : 2 * len(rows) // one_in + 1]
    held_batch = batch_of(held).repeated(members)
    held_weights = per_model((rows.weights * is_held).gather(1, held), len(trainer.params))
    ladder = (rows.weights * ~is_held).cumsum(1)

    usual, trainer.training = trainer.training, copy.copy(trainer.training)
    trainer.training.steps = _STEPS_A_CALL
    uniforms, steps = (
        agent.lanes.uniform("logged rows"),
        min(max(PASSES * len(rows) // size, STEPS[0]), STEPS[1]),
    )
    best, least, calls = trainer.params, None, 1
    while trainer.taken < steps - 2 * _STEPS_A_CALL:
        average = torch.zeros_like(trainer.params)
        for _ in range(calls):
            places = torch.searchsorted(ladder, uniforms(members * _STEPS_A_CALL * size) * ladder[:, -1:])
            trainer.fit(batch_of(places).among(members), len(rows))
            average.add_(trainer.params, alpha=1 / calls)
            yield
        errors = held_batch.errors(agent.network.values(average, held_batch))
        loss = (errors.double().square() * held_weights).sum(1, keepdim=True)
        best = average if least is None else average.where(~(loss > least), best)  # a NaN is kept, and seen
        least, calls = loss if least is None else loss.minimum(least), 2 * calls
    trainer.params.copy_(best)
    trainer.training = usual


def misled(agent: LaneAgent, rows: Rows) -> Tensor:
    """Whether its predictions for an arm are too high or too low over all events, [lanes, 1].

    That happens where the logging policy knew something that the features do not hold.
    """
    sums, squares = rows.rewards.new_zeros(2, len(rows.items), int(rows.items.max()) + 1)
    for part in rows.parts():
        x, per_arm = rows.played(part), agent.problem.per_arm
        predicted = agent.predict(Contexts(x[:, :, None] if per_arm else x, per_arm))
        assert predicted is not None
        shown = predicted.gather(2, rows.arms[:, part, None] % predicted.shape[2]).squeeze(2)
        errors = (rows.rewards[:, part] - shown) / rows.propensities[:, part]
        sums.scatter_add_(1, rows.items[:, part], errors)
        squares.scatter_add_(1, rows.items[:, part], errors.square())
    unseen = rows.propensities.reciprocal().mean(1, keepdim=True).square()  # a click: none is no certainty
    return (sums.square() / (squares + unseen)).mean(1, keepdim=True) > _MISLED


def _note_range(history: History, rows: Rows) -> None:
    history.lowest.copy_(rows.rewards.amin(1, keepdim=True))
    history.highest.copy_(rows.rewards.amax(1, keepdim=True))
