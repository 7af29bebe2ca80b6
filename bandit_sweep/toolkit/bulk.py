"""Fits that take a whole log at once, and the base of the agents that have one.

Each fit is a generator, which yields wherever the game may pause.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts
from bandit_sweep.core.lanes import Draws
from bandit_sweep.models.logistic import linearised
from bandit_sweep.models.network import Batch
from bandit_sweep.models.ridge import Ridge
from bandit_sweep.models.training import Trainer, Training
from bandit_sweep.toolkit.base import LaneAgent
from bandit_sweep.toolkit.logged_rows import LoggedRows

_BIASED = 6  # the mean square of the arms' errors, each in its own standard errors
_PASSES = 32  # through the rows, by a network's fit
STEPS = 2**11, 2**16  # the fewest and the most that it takes
_STEPS_A_CALL = 32
_LARGEST_BATCH = 1024  # stands in for `update.batch_size=null`

Features = Callable[[slice], Tensor]  # of a part of the rows, [lanes, rows, features]


class BulkAgent(LaneAgent):
    uses_weights = True  # whether `fit_in_bulk` weights the rows

    @abstractmethod
    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]: ...

    @property
    def forgets(self) -> bool:
        """Whether what it learns depends on the rows' order."""
        return False

    def _learns_in_its_own_way(self) -> bool:
        """Whether its base's fit in bulk would bypass some of that."""
        return self.overrides_despite({"learn", "update"}, "fit_in_bulk")

    def fit_log(self, rows: LoggedRows) -> Iterator[None]:
        if self.forgets or self._learns_in_its_own_way():
            yield from super().fit_log(rows)
            return
        yield from self.fit_in_bulk(rows)
        weighted = self.uses_weights and rows.propensities.min() < rows.propensities.max()
        if weighted and (biased := self._is_biased(rows)).any():  # The other lanes repeat their fit.
            self.start(self.problem, self.lanes)
            yield from self.fit_in_bulk(replace(rows, weight_power=torch.where(biased, 1, rows.weight_power)))
        self.round = len(rows)

    def _is_biased(self, rows: LoggedRows) -> Tensor:
        """Whether its predictions for an arm are too high or too low over all events, [lanes, 1].

        That happens where the logging policy knew something that the features do not hold.
        """
        sums, squares = rows.rewards.new_zeros(2, len(rows.items), int(rows.items.max()) + 1)
        for part in rows.parts():
            predicted = self.predict(Contexts.of_played(rows.played(part), self.problem.per_arm))
            assert predicted is not None
            shown = predicted.gather(2, rows.arms[:, part, None] % predicted.shape[2]).squeeze(2)
            errors = (rows.rewards[:, part] - shown) / rows.propensities[:, part]
            sums.scatter_add_(1, rows.items[:, part], errors)
            squares.scatter_add_(1, rows.items[:, part], errors.square())
        # One click is added to each arm's variance, which would be nearly 0 for an arm that has had none.
        one_click = rows.propensities.reciprocal().mean(1, keepdim=True).square()
        return (sums.square() / (squares + one_click)).mean(1, keepdim=True) > _BIASED


def fit_ridge(ridge: Ridge, rows: LoggedRows, features: Features) -> Iterator[None]:
    """Weighted regression of the rewards, from the prior."""
    return _solve(
        ridge, rows, rows.parts(), lambda part: (features(part), rows.rewards[:, part]), rows.weights
    )


def fit_logistic_step(
    ridge: Ridge, rows: LoggedRows, parts: list[slice], features: Features, targets: Tensor, weights: Tensor
) -> Iterator[None]:
    """A Newton step of weighted logistic regression on `parts` of the rows, from the ridge's present mean."""

    def linear(part: slice) -> tuple[Tensor, Tensor]:
        x = features(part).flatten(2).double()
        own = ridge.mean.take_along_dim(rows.arms[:, part, None] % ridge.groups, 1)
        scales, new_targets = linearised((x * own).sum(2), targets[:, part])
        return x * scales[..., None], new_targets

    return _solve(ridge, rows, parts, linear, weights)


def _solve(
    ridge: Ridge,
    rows: LoggedRows,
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


def size_and_steps(training: Training, rows: int) -> tuple[int, int]:
    """The size of a batch in a network's fit to so many rows, and the steps that it should take."""
    size = training.batch_size or min(rows, _LARGEST_BATCH)
    return size, min(max(_PASSES * rows // size, STEPS[0]), STEPS[1])


def fit_network(
    trainer: Trainer, rows: LoggedRows, batch_of: Callable[[Tensor], Batch], uniforms: Draws
) -> Iterator[None]:
    """Takes the trainer's own steps, on batches of rows that are drawn by weight.

    Live, a network sees new rows at every fit. Here it would learn the noise by heart, so some rows are
    held out. Each stage is twice as long as the last, and its parameters are averaged; the average
    that predicts the held-out rows best is kept.
    """
    members = len(trainer.params) // len(rows.arms)
    size, steps = size_and_steps(trainer.training, len(rows))
    held, held_weights = rows.held_out
    held_batch, held_weights = batch_of(held).repeated(members), held_weights.repeat_interleave(members, 0)
    ladder = rows.fitting_weights.cumsum(1)

    best, least, calls = trainer.params, None, 1
    while trainer.taken < steps - 2 * _STEPS_A_CALL:
        average = torch.zeros_like(trainer.params)
        for _ in range(calls):
            places = torch.searchsorted(ladder, uniforms(members * _STEPS_A_CALL * size) * ladder[:, -1:])
            trainer.fit(batch_of(places).among(members), len(rows), _STEPS_A_CALL)
            average.add_(trainer.params, alpha=1 / calls)
            yield
        loss = (trainer.network.held_out_losses(average, held_batch) * held_weights).sum(1, keepdim=True)
        # A loss of NaN counts as the best, so that the lane is seen to have diverged.
        best = average if least is None else average.where(~(loss > least), best)
        least, calls = loss if least is None else loss.minimum(least), 2 * calls
    trainer.params.copy_(best)
