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
from bandit_sweep.core.per_lane import PerLane
from bandit_sweep.models.history import History
from bandit_sweep.models.logistic import linearised
from bandit_sweep.models.network import Batch
from bandit_sweep.models.ridge import Ridge

_MISLED = 6  # the mean square of the arms' errors, each in its own standard errors
PASSES = 32  # through the rows, by a network's fit
STEPS = 2**11, 2**16  # the fewest and the most that it takes
_STEPS_A_CALL = 32
_LARGEST_BATCH = 1024  # stands in for `update.batch_size=null`
_MOST_HELD_OUT = 50_000
PART_ROWS = 8192

Features = Callable[[slice], Tensor]  # of a part of the rows, [lanes, rows, features]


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

    @cached_property
    def fitting_weights(self) -> Tensor:
        """0 for the rows that are held out: those of every tenth unit, or of fewer in a long log."""
        return self.weights * (self.units % self._one_in != self._one_in - 1)

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """Their places and weights. Rows of weight 0 make up the same number in every lane."""
        places = (
            (self.fitting_weights > 0)
            .byte()
            .argsort(dim=1, stable=True)[:, : 2 * len(self) // self._one_in + 1]
        )
        return places, (self.weights - self.fitting_weights).gather(1, places)

    @property
    def _one_in(self) -> int:
        return max(10, len(self) // _MOST_HELD_OUT)

    def parts(self) -> list[slice]:
        return [slice(start, min(start + PART_ROWS, len(self))) for start in range(0, len(self), PART_ROWS)]


def store(history: History, rows: Rows) -> History:
    """Fill an empty history that has room for them."""
    for part in rows.parts():
        history.x[:, part] = rows.played(part)
    history.arms[:, : len(rows)], history.rewards[:, : len(rows)] = rows.arms, rows.rewards
    history.added = len(rows)
    _note_range(history, rows)
    return history


def fit_ridge(ridge: Ridge, rows: Rows, features: Features) -> Iterator[None]:
    """Weighted regression of the rewards, from the prior."""
    return _solve(
        ridge, rows, rows.parts(), lambda part: (features(part), rows.rewards[:, part]), rows.weights
    )


def newton_step(
    ridge: Ridge, rows: Rows, parts: list[slice], features: Features, targets: Tensor, weights: Tensor
) -> Iterator[None]:
    """Of a weighted logistic regression on some `parts` of the rows, from the ridge's present mean."""

    def linear(part: slice) -> tuple[Tensor, Tensor]:
        x = features(part).flatten(2).double()
        own = ridge.mean.take_along_dim(rows.arms[:, part, None] % ridge.groups, 1)
        scales, new_targets = linearised((x * own).sum(2), targets[:, part])
        return x * scales[..., None], new_targets

    return _solve(ridge, rows, parts, linear, weights)


def _solve(
    ridge: Ridge,
    rows: Rows,
    parts: list[slice],
    pairs: Callable[[slice], tuple[Tensor, Tensor]],
    weights: Tensor,
) -> Iterator[None]:
    """`pairs` gives a part's features and targets."""
    lanes, groups, width = ridge.mean.shape
    moments, counts = ridge.mean.new_zeros(lanes, groups, width + 1, width + 1), torch.zeros_like(ridge.count)
    for part in parts:
        x, targets = pairs(part)
        scaled = torch.cat([x.flatten(2).double(), targets[..., None]], 2) * weights[:, part, None].sqrt()
        for lane, of_rows in enumerate(rows.arms[:, part] % groups):
            sizes = of_rows.bincount(minlength=groups)
            counts[lane] += sizes
            for group, own in enumerate(scaled[lane, of_rows.argsort(stable=True)].split(sizes.tolist())):
                moments[lane, group].addmm_(own.T, own)
        yield
    ridge.rebuild_from_moments(moments, counts)


def fit_network(agent: NeuralAgent, rows: Rows, stored: History) -> Iterator[None]:
    """The agent's own optimiser and loss, on batches of the `stored` rows, drawn by weight.

    Live, a network sees new rows at every fit. Here it would learn the noise by heart, so some rows are
    held out. Each stage is twice as long as the last, and its parameters are averaged; the average
    that predicts the held-out rows best is kept.
    """
    _note_range(agent.history, rows)
    trainer, lanes = agent.trainer, len(agent.lanes)
    members = len(trainer.params) // lanes
    size = agent.training.batch_size or min(len(rows), _LARGEST_BATCH)

    def batch_of(places: Tensor) -> Batch:
        return agent.with_loss(stored.batch(places))

    held, held_weights = rows.held_out
    held_batch, held_weights = batch_of(held).repeated(members), held_weights.repeat_interleave(members, 0)
    ladder = rows.fitting_weights.cumsum(1)

    usual, trainer.training = trainer.training, copy.copy(trainer.training)
    trainer.training.steps = _STEPS_A_CALL
    uniforms = agent.lanes.uniform("logged rows")
    steps = min(max(PASSES * len(rows) // size, STEPS[0]), STEPS[1])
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
