"""The agent: how its models play a round, are fitted to a log, and go on learning in a policy.

A policy has no rows to fit on. Its updates revise the network beside stand-ins for them, and the change in
the network's output is added to the blend's logit.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import call
from typing import Any, ClassVar

import torch
from torch import Tensor

from bandit_sweep.agents.auto.blend import (
    FIRM_PRECISION,
    FULL_PRIOR,
    MEAN_PRECISION,
    ONE,
    SHORT_PRIOR,
    WEAK_PRECISION,
    Moments,
    as_shares,
    blended,
    filter_step,
    in_reward_units,
    logits_of,
)
from bandit_sweep.agents.auto.bonuses import scores_of
from bandit_sweep.agents.auto.discriminant import Discriminant
from bandit_sweep.agents.auto.pooled import PooledModel
from bandit_sweep.core.state import State, copied_to_cpu
from bandit_sweep.models.backends import formula_caller, neighbour_search
from bandit_sweep.models.logistic import linearised, newton_step
from bandit_sweep.models.mlp import MLPNetwork
from bandit_sweep.models.neighbours import relevance
from bandit_sweep.models.revision import revise
from bandit_sweep.models.row_summary import WeightedRows
from bandit_sweep.models.sketch import Sketch, sketched_size
from bandit_sweep.toolkit import (
    Batch,
    Choice,
    Contexts,
    Lanes,
    LoggedRows,
    NeuralAgent,
    NonNegative,
    Problem,
    in_order,
    like,
    new_ridge,
    settings,
)
from bandit_sweep.toolkit.bulk import fit_logistic_step

AVERAGED_SHARE, MOST_AVERAGED = 0.01, 200  # of the fits so far
ROWS_AT_ONCE = 1024  # whose logits are computed for every arm
RELEVANCE_FITS = 16  # fits between two readings of the features' relevance from the network


@settings
class Auto(NeuralAgent):
    exploration: NonNegative  # times every bonus

    scores_are_outputs = False
    rebuilt: ClassVar[tuple[str, ...]] = ("_sketch", "_nearby", "_fused", "_held")

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self._sketch, self._nearby = Sketch(problem, lanes), neighbour_search(self.backend)
        self._fused = formula_caller(lanes)
        self.average = self.params.clone()
        self.means = new_ridge(lanes, problem.regressions, 1, MEAN_PRECISION)
        self.firm = new_ridge(lanes, problem.regressions, sketched_size(problem), FIRM_PRECISION)
        self.weak = new_ridge(lanes, problem.regressions, sketched_size(problem), WEAK_PRECISION)
        self.searches = not problem.per_arm  # Per-arm contexts have no lasting arms whose rows to search.
        self.relevance = lanes.zeros(problem.features) + 1  # of each feature to a distance
        self._start_blend(compares_arms=not problem.per_arm)
        self.low = lanes.zeros(1, dtype=torch.float64)
        self.span = self.low + 1
        self.sums = self.span * self.span.new_tensor([0.25, 0.25, 0.5, 0.5])  # `Moments` of a fair coin

    def _start_blend(self, compares_arms: bool) -> None:
        """The pooled model and the discriminant compare lasting arms, and learn as the rounds come."""
        size = sketched_size(self.problem)
        weights, precision = FULL_PRIOR if compares_arms else SHORT_PRIOR
        self.pooled: PooledModel | None = None
        self.discriminant: Discriminant | None = None
        if compares_arms:
            self.pooled = PooledModel(self.lanes, self.problem.arms, size)
            self.discriminant = Discriminant(self.lanes, self.problem.arms, size)
        self.blend = new_ridge(self.lanes, 1, len(weights), precision)
        self.blend.mean += self.blend.mean.new_tensor(weights)

    def select(self, contexts: Contexts) -> Choice:
        f, sketched = self.network.predict(self.average, contexts), self._sketched(contexts)
        logits, deviation = self._logits(f, contexts, sketched), self.firm.mean_and_deviation(sketched)[1]
        exploration, computed = like(deviation, self.exploration), self._caller(contexts)
        scores = computed(
            scores_of,
            logits,
            self.blend.mean,
            self._revision(f, contexts),
            sketched.x,
            deviation,
            None if contexts.per_arm else self.means.count,
            self.sums,
            self.round,
            exploration,
            self.low,
            self.span,
        )
        if self.pooled:
            scores = self.pooled.beside(scores, sketched.x, exploration, (self.low, self.span), computed)
        return self.best(self.after_opening(scores), contexts)._replace(memo=(self.round, logits))

    def predict(self, contexts: Contexts) -> Tensor:
        f, sketched = self.network.predict(self.average, contexts), self._sketched(contexts)
        logit = blended(self._logits(f, contexts, sketched), self.blend.mean) + self._revision(f, contexts)
        rewards = in_reward_units(logit.sigmoid(), self.low, self.span)
        if self.pooled:
            rewards = self.pooled.beside(rewards, sketched.x, 0.0, (self.low, self.span), call)
        return rewards

    def _caller(self, contexts: Contexts) -> Callable[..., Any]:
        """Only the shapes of a live round come often enough to be worth fusing a formula for."""
        return (
            self._fused
            if contexts.x.shape[1] == 1 and self.pool_size(contexts) == self.problem.arms
            else call
        )

    def _sketched(self, contexts: Contexts) -> Contexts:
        return Contexts(self._sketch(contexts.x), contexts.per_arm, contexts.mask)

    def _logits(self, f: Tensor, contexts: Contexts, sketched: Contexts) -> Tensor:
        """f is the averaged network's output."""
        if self.training.loss != "log":  # f is then a reward, and the logit's tangent at a half converts it.
            f = 4 * (f.double() - self.low[..., None]) / self.span[..., None] - 2
        firm, weak = self.firm.predict(self.firm.mean, sketched), self.weak.predict(self.weak.mean, sketched)
        nearby = None
        if self.searches and self.reads_rows:
            nearby = self._nearby(self.history, contexts.x.flatten(2), self.relevance, f.shape[2])
        discriminated = self.discriminant(sketched.x) if self.discriminant else (None, None)
        predictors = f, self.means.mean, firm, weak, nearby, *discriminated
        return self._caller(contexts)(logits_of, *predictors, self.blend.mean, self.low, self.span)

    def _revision(self, f: Tensor, contexts: Contexts) -> Tensor | float:
        """What a policy's updates have added to the logit: how far the network is from its average's f."""
        return self.network.predict(self.params, contexts) - f if self.summary else 0.0

    def update(self, contexts: Contexts, choice: Choice, reward: Tensor) -> None:
        x, arm = contexts.played(choice.arms), choice.arms
        if choice.memo and choice.memo[0] == self.round:  # Nothing has been learnt since the choice.
            logits = choice.memo[1][:, 0].take_along_dim(arm[..., None], 1)
        else:
            logits = self._logits_of_played(x, arm)
        sketched = self._sketch(x)
        predicted, self.sums, *steps = self._fused(
            filter_step, logits, self.blend.mean, sketched, reward, self.sums, self.low, self.span
        )
        learners = self.means, self.firm, self.weak, self.blend
        for learner, row, target in zip(learners, steps[:4], steps[4:], strict=True):
            learner.add_weighted(row, arm, target, self.event_weight)
        self.blend.mean[..., :ONE].clamp_(min=0)
        if self.pooled:
            self.pooled.learn(
                sketched, arm, reward, predicted, (self.low, self.span), self.event_weight, self._fused
            )
        super().update(contexts, choice, reward)
        if not self.summary:  # A policy lacks the rows for it.
            self._learn_from_stored_rows()

    def _learn_from_stored_rows(self) -> None:
        window = self.training.window
        if self.round.bit_count() == 1 or (window and self.round % max(window // 4, 1) == 0):
            self.refit()
        elif self.discriminant and self.discriminant.is_due(self.history.added):
            new = self.history.latest(self.history.added - self.discriminant.rows)
            assert new.targets is not None
            x, y = self._sketch(new.inputs()).flatten(2), self.as_shares(new.targets)
            self.discriminant.add(x, new.arms, y, self.history.added)

    def _logits_of_played(self, x: Tensor, arms: Tensor) -> Tensor:
        """[lanes, rows, predictors]"""
        contexts = Contexts.of_played(x, self.problem.per_arm)
        logits = self._logits(
            self.network.predict(self.average, contexts), contexts, self._sketched(contexts)
        )
        return logits.take_along_dim(arms[..., None, None] % logits.shape[2], 2).squeeze(2)

    def fit(self) -> None:
        super().fit()
        fits = self.trainer.taken // self.training.steps
        self.average.lerp_(self.params, 1 / min(1 + AVERAGED_SHARE * fits, MOST_AVERAGED))
        if fits % RELEVANCE_FITS == 0 and isinstance(self.network, MLPNetwork):
            self.relevance = relevance(self.network, self.average)

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        x, arms, _ = self.stand_ins()
        self._held = (self._offsets(x, arms) + self.network.values(self.params, in_order(x, arms))).sigmoid()
        with super().rehearsing():
            yield

    def revise(self, new: WeightedRows, rewards: Tensor) -> None:
        """The regressions have learnt the new rows, and may have spread that to contexts unlike them. The
        network learns what they missed, and brings the stand-ins' predictions back."""
        x, arms, weights = (torch.cat(parts, 1) for parts in zip(self.stand_ins(), new, strict=True))
        batch = in_order(x, arms)._replace(
            targets=torch.cat([self._held, self.as_shares(rewards)], 1), logistic=True
        )
        revise(self.network, self.training, self.params, batch, weights, self._offsets(x, arms))

    def _offsets(self, x: Tensor, arms: Tensor) -> Tensor:
        """The played arms' logits, less the revised network's part in them."""
        parts = zip(x.split(ROWS_AT_ONCE, 1), arms.split(ROWS_AT_ONCE, 1), strict=True)
        logits = torch.cat([self._logits_of_played(*part) for part in parts], 1)
        return (logits * self.blend.mean).sum(2) - self.network.values(self.average, in_order(x, arms))

    def refit(self) -> None:
        """Whenever the rows have doubled, Newton's method undoes what the filter's early steps got wrong.

        The blend's weights are also let move again, as the network gains on the others with time.
        """
        self._measure_range()
        stored = self.history.everything()
        x, y = (
            stored.x[:, : self.history.count],
            self.as_shares(self.history.rewards[:, : self.history.count]),
        )
        constant, sketched = x.new_ones(*x.shape[:2], 1), self._sketch(x).flatten(2)
        for regression, features in (self.means, constant), (self.firm, sketched), (self.weak, sketched):
            for _ in range(2):
                newton_step(regression, features, stored.arms, y)
        if self.pooled and self.discriminant:
            self.pooled.refit(
                sketched, stored.arms, self.history.rewards[:, : self.history.count], (self.low, self.span)
            )
            self.discriminant.refit(sketched, stored.arms, y, self.history.added)
        self.blend.root.zero_().diagonal(dim1=2, dim2=3).fill_(self.blend.lam**-0.5)

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        """The predictors are fitted to most of the rows, and their blend to the rest.

        The nearest rows are not searched: that is slow in bulk, and each held-out row would find itself.
        Nor is there a pooled model, as a log's verdict weighs the best single arm itself.
        """
        history, parts = rows.stored_in(self.history), rows.parts()
        self.searches = False
        self._start_blend(compares_arms=False)
        self._measure_range()
        yield from self.fit_network_to(rows, history)
        self.average.copy_(self.params)
        y = self.as_shares(rows.rewards)

        def constant(part: slice) -> Tensor:
            return torch.ones_like(y[:, part, None])

        def sketched(part: slice) -> Tensor:
            return self._sketch(history.x[:, part])

        def step(some: list[slice], weights: Tensor) -> Iterator[None]:
            for regression, features in (self.means, constant), (self.firm, sketched), (self.weak, sketched):
                yield from fit_logistic_step(regression, rows, some, features, y, weights)

        for some in [parts[:4]] * 6 + [parts] * 2:  # Newton's first steps need only a few of the rows.
            yield from step(some, rows.fitting_weights)
        self._fit_blend(rows, y)
        yield from step(parts, rows.weights)

    def _fit_blend(self, rows: LoggedRows, y: Tensor) -> None:
        """A logistic regression on the held-out rows. A weight that turns negative is pinned to 0."""
        (held, weights), blend, (first_weights, firmness) = rows.held_out, self.blend, SHORT_PRIOR
        batches = map(self.history.batch, held.split(ROWS_AT_ONCE, 1))
        logits = torch.cat([self._logits_of_played(batch.inputs(), batch.arms) for batch in batches], 1)
        y, pinned = y.gather(1, held), torch.zeros_like(blend.mean, dtype=torch.bool)
        for _ in range(8):
            scales, targets = linearised((logits * blend.mean).sum(2), y)
            precision = torch.full_like(blend.mean, firmness).masked_fill_(pinned, 1e12).diag_embed()
            prior = precision, blend.mean.new_tensor(first_weights) * ~pinned
            blend.rebuild(
                logits * (scales * weights.sqrt())[..., None], held, targets * weights.sqrt(), prior
            )
            pinned[..., :ONE] |= blend.mean[..., :ONE] < 0
            blend.mean[..., :ONE].clamp_(min=0)
        terms = Moments.terms((logits * blend.mean).sum(2).sigmoid(), y)
        shares = weights / weights.sum(1, keepdim=True).clamp(min=1)
        self.sums += len(rows) * (terms * shares[..., None]).sum(1)

    def export(self, lane: int) -> State:
        """With the sketch's projection, as NumPy does not promise to draw it alike in every version."""
        return super().export(lane) | {"projection": copied_to_cpu(self._sketch.matrix)}

    def load_state_dict(self, state: State) -> None:
        if state.get("pooled", True) is None:
            self._start_blend(compares_arms=False)
        super().load_state_dict(state)

    def restore(self, state: State) -> None:
        if state.get("pooled", True) is None:
            self._start_blend(compares_arms=False)
        super().restore({name: part for name, part in state.items() if name != "projection"})
        self._sketch.matrix = state.get("projection", self._sketch.matrix)
        if "summary" not in state:  # It comes from a run, and has had no update.
            self.params.copy_(self.average)

    def _measure_range(self) -> None:
        low, high = super().reward_range()
        self.low, self.span = low.double(), (high - low).double()

    def reward_range(self) -> tuple[Tensor, Tensor]:
        return self.low, self.low + self.span

    def as_shares(self, rewards: Tensor) -> Tensor:
        return as_shares(rewards, self.low, self.span)

    def with_loss(self, batch: Batch) -> Batch:
        if self.training.loss != "log":
            return super().with_loss(batch)
        assert batch.targets is not None
        return batch._replace(targets=self.as_shares(batch.targets).to(self.lanes.dtype), logistic=True)
