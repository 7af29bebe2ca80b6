"""What the neural agents share: a network, the rows it learns from, and the schedule of its fits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

import torch
from torch import Tensor

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.host import on_host
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.per_lane import PerLane, each_lane, like
from bandit_sweep.core.settings import settings
from bandit_sweep.core.state import Names, State, is_built_in
from bandit_sweep.errors import InputError
from bandit_sweep.models.backends import new_history, new_network
from bandit_sweep.models.history import History
from bandit_sweep.models.network import Batch, Bounds, Model, in_order
from bandit_sweep.models.revision import revise
from bandit_sweep.models.row_summary import WeightedRows
from bandit_sweep.models.training import Trainer, Training
from bandit_sweep.toolkit.base import Choice
from bandit_sweep.toolkit.bulk import fit_network
from bandit_sweep.toolkit.logged_rows import LoggedRows
from bandit_sweep.toolkit.own_loss import OwnLossAgent

_FITTING = {"fit", "training_batch"}


@settings
class NeuralAgent(OwnLossAgent):
    """As it stands, it plays the arm with the highest prediction."""

    model: Model
    training: Training  # the `update` config group

    rebuilt: ClassVar[Names] = (
        "opening_ends",
        "_opening_order",
        "_opening_rounds",
        "_fits_owed",
        "_range_before",
    )
    reads_rows = True  # False once a policy's stored rows are only kept to be saved
    needs_hidden_layer: ClassVar[bool] = False  # whether a module that has no last hidden layer is refused
    scores_are_outputs: ClassVar[bool] = True  # of the network, so logits under the log loss; or else rewards
    # Whether a log and a policy can do without the `fit` and `training_batch` of the class that sets this.
    plain_fit_suffices: ClassVar[bool] = False

    @property
    def params(self) -> Tensor:
        return self.trainer.params

    @property
    def loss_name(self) -> str:
        """`update.loss`, which does not apply to a `loss` of the agent's own: f is then taken as it is."""
        return self.training.loss if type(self).loss is OwnLossAgent.loss else "squared"

    def start(self, problem: Problem, lanes: Lanes) -> None:
        super().start(problem, lanes)
        self.network = self._own(new_network(self.model, problem, lanes), self.history_limit())
        self.history = new_history(problem, lanes, self.backend, self.history_limit())
        self.trainer = Trainer(self.network, self.training, self.initial_params())
        self._row_draws = lanes.uniform("rows")
        self._opening_order = lanes.draw("opening", lambda rng: rng.permutation(problem.arms))
        self._opening_rounds = self.training.initial_pulls * (1 if problem.per_arm else problem.arms)
        rounds = each_lane(self._opening_rounds, len(lanes))
        self.opening_ends = min(rounds), max(rounds)  # in the first lane to finish its pulls, and the last
        self._fits_owed: int | None = None  # a number while a batch is being taken

    def history_limit(self) -> int | None:
        """How many of the newest rows are stored. None is all of them."""
        return self.training.window

    def further_network(self, model: Model, problem: Problem) -> tuple[Trainer, History]:
        """A second network, with the first one's training settings, and a history for its own rows."""
        network = new_network(model, problem, self.lanes)
        trainer = Trainer(network, self.training, network.initial(self.lanes, member=1))
        return trainer, new_history(problem, self.lanes, network.backend, self.history_limit())

    def initial_params(self) -> Tensor:
        return self.network.initial(self.lanes)

    def scores(self, contexts: Contexts) -> Tensor:
        """The arm with the highest of these, [lanes, events, arms], is played."""
        return self.network.predict(self.params, contexts)

    def select(self, contexts: Contexts) -> Choice:
        return self.best(self.after_opening(self.scores(contexts)), contexts)

    def predict(self, contexts: Contexts) -> Tensor:
        return self.as_rewards(self.network.predict(self.params, contexts).double())

    @property
    def scores_are_rewards(self) -> bool:
        """Outputs under the log loss are logits, and under a loss of the agent's own they may be anything."""
        are_rewards = self.training.loss != "log" and type(self).loss is OwnLossAgent.loss
        return are_rewards or not self.scores_are_outputs

    def as_fitted(self, predicted: Tensor) -> Tensor:
        if self.loss_name != "clamped":
            return predicted
        lowest, highest = (end.view(-1, 1, 1) for end in (self.history.lowest, self.history.highest))
        return predicted.clamp(lowest, highest).where(lowest < highest, predicted)

    def bonuses(self, scores: Tensor, predicted: Tensor) -> Tensor | None:
        rewards = self.as_rewards(scores.double()) if self.scores_are_outputs else scores
        return self.unless_opening(rewards - predicted, lambda: 0.0)

    def after_opening(self, scores: Tensor) -> Tensor:
        """`scores`, once each arm has had its initial pulls, which come in an order drawn for each lane.

        While their rewards are on the way, the arms go on taking turns.
        Per-arm contexts have no lasting arms, so they open with that many uniform choices.
        """
        if self.round >= self.opening_ends[1]:
            return scores
        if getattr(scores, "ndim", 0) != 3:  # `best` will say what is wrong with them.
            return scores

        def next_pull() -> Tensor:
            turn = (self.round + self.waiting) % self.problem.arms
            return 0 * scores + (0 if self.problem.per_arm else self._opening_order[:, None] == turn)

        return self.unless_opening(scores, next_pull)

    def unless_opening(self, values: Tensor, before: Callable[[], Tensor | float]) -> Tensor:
        """`values` [lanes, ...], but `before()` in the lanes that are still making their initial pulls."""
        if self.round >= self.opening_ends[1]:
            return values
        left = self.lanes.zeros(1).add_(self._opening_rounds - self.round)
        return values.where(left.view(-1, *[1] * (values.ndim - 1)) <= 0, before())

    def observe(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        """Take in whatever else the agent keeps of a row, before the row is stored and the network fitted."""

    def learn(self, x: Tensor, arm: Tensor, reward: Tensor) -> None:
        self._keep_extras(x, arm, reward)
        self.observe(x, arm, reward)
        self.history.add(x, arm, reward)
        if self._rehearses:
            self.put_off(x, arm, reward)
            return
        if not self.training.is_due(self.round):
            return
        if self._fits_owed is None:
            self.fit()
        else:
            self._fits_owed += 1

    @contextmanager
    def taking_a_batch(self) -> Iterator[None]:
        """All rows are stored before any fit. No fit is dropped: a batch would then also cost training."""
        if self._rehearses:
            self._range_before = tuple(end.clone() for end in self.reward_range())
            if self._extras:
                self._extras.clear()
            with self.rehearsing():
                yield
            return
        self._fits_owed = 0
        yield
        owed, self._fits_owed = self._fits_owed, None
        for _ in range(owed):
            self.fit()

    def fit(self) -> None:
        self.trainer.fit(self.training_batch(), self.stored_rows())

    @property
    def _rehearses(self) -> bool:
        """A policy learns beside stand-ins, unless it has a fit of its own and all that this reads."""
        return bool(self.summary) and (not self._needs_its_own_fit() or bool(self.why_it_cannot_learn()))

    def _needs_its_own_fit(self) -> bool:
        return self.overrides_despite(_FITTING, "plain_fit_suffices", "revise")

    def restore(self, state: State) -> None:
        super().restore(state)
        if self._extras:
            self._extras.added = self.history.added

    def why_it_cannot_learn(self) -> str | None:
        has_extras = self.overrides("row_extras")
        if not self._needs_its_own_fit() or (self.reads_rows and not has_extras):
            return None
        lack = "no policy keeps their extras" if has_extras else "the run and each save need keep_rows"
        return (
            f"{type(self).__name__}'s own fit or training_batch reads the stored rows, and {lack}. "
            "If the plain fit will do for a policy, set plain_fit_suffices = True in its class"
        )

    def revise(self, new: WeightedRows, rewards: Tensor) -> None:
        old, models = self.stand_ins(), len(self.params)
        x, arms, weights = (torch.cat(parts, 1) for parts in zip(old, new, strict=True))
        held = self._held_rewards(old)
        targets = torch.cat([held, rewards.expand(models, -1)], 1).to(self.lanes.dtype)
        batch = self.with_loss(in_order(x, arms).repeated(models)._replace(targets=targets))
        if self._extras:
            self._revise_by_own_loss(batch, (old.weights, new.weights))
        else:
            revise(self.network, self.training, self.params, batch, weights)

    def _held_rewards(self, old: WeightedRows) -> Tensor:
        """What each model now predicts for the stand-ins."""
        models = len(self.params)
        if self._extras and models == 1 and self.loss_name == "squared":  # Its f may be no reward.
            predicted = self.predict(Contexts.of_played(old.x, self.problem.per_arm))
            return predicted.gather(2, old.arms[..., None]).squeeze(2)
        held = self.network.values(self.params, in_order(old.x, old.arms).repeated(models)).double()
        if self.loss_name == "log":  # The new rewards may have widened the range that the logits span.
            low, high = self._range_before
            held = low + (high - low) * held.sigmoid()
        elif self.loss_name == "clamped" and self.history.lowest < self.history.highest:
            held = held.clamp(self.history.lowest, self.history.highest)
        return held

    def stop_reading_rows(self) -> None:
        self.reads_rows = False

    @property
    def forgets(self) -> bool:
        return self.training.window is not None

    def _learns_in_its_own_way(self) -> bool:
        """A loss may read what `observe` keeps, such as a coefficient that it anneals."""
        observing = {"observe"} if self.overrides("loss", "row_weights") else set()
        return (
            super()._learns_in_its_own_way()
            or self.overrides_despite(observing, "fit_in_bulk")
            or self.overrides_despite(_FITTING, "fit_in_bulk", "plain_fit_suffices")
        )

    def fit_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        """The network is fitted first. An agent with an `observe` of its own is then shown each row."""
        for part in rows.parts() if self._extras else ():
            self._keep_extras(rows.played(part), rows.arms[:, part], rows.rewards[:, part])
        if not self.overrides("observe"):
            yield from self.fit_network_to(rows, rows.stored_in(self.history))
            yield from self.observe_in_bulk(rows)
            return
        self.history.note_range(rows.rewards)
        yield from self.fit_network_to(rows, rows.stored_in(History(self.problem, self.lanes)))
        for part in rows.parts():
            columns = rows.played(part), rows.arms[:, part], rows.rewards[:, part]
            for row in zip(*(column.split(1, 1) for column in columns), strict=True):
                self.round += 1
                self.observe(*row)
                self.history.add(*row)
            yield

    def observe_in_bulk(self, rows: LoggedRows) -> Iterator[None]:
        """What a base of the toolkit does for a whole log in place of its `observe`."""
        yield

    def fit_network_to(self, rows: LoggedRows, stored: History) -> Iterator[None]:
        """Meanwhile `round`, which a loss may read, is what it would be after all the rows."""
        draws, self.round = self.lanes.uniform("logged rows"), len(rows)
        yield from fit_network(self.trainer, rows, lambda places: self.with_loss(stored.batch(places)), draws)
        self.round = 0

    def stored_rows(self) -> PerLane:
        """The n of the loss, at least 1."""
        return on_host(lambda: max(self.history.count if self.reads_rows else self.round, 1))

    def training_batch(self) -> Batch:
        """The rows and targets of all one fit's steps."""
        return self.draw_batches(self.training.steps)

    def with_loss(self, batch: Batch) -> Batch:
        """`batch`, whose targets are rewards, made ready for `update.loss`."""
        if self.loss_name == "clamped":
            return batch._replace(bounds=(self.history.lowest, self.history.highest))
        if self.loss_name == "log":
            assert batch.targets is not None
            low, high = self.reward_range()
            return batch._replace(targets=(batch.targets - low) / (high - low), logistic=True)
        return batch

    def reward_range(self) -> Bounds:
        """0 to 1, widened to hold every reward seen. A target outside it would have no least log loss."""
        return self.history.lowest.clamp(max=0), self.history.highest.clamp(min=1)

    def as_rewards(self, f: Tensor) -> Tensor:
        """The rewards that the network's outputs, [lanes, ...], predict."""
        if self.loss_name != "log":
            return f
        low, high = self.reward_range()
        return like(f, low) + like(f, high - low) * f.sigmoid()

    def batch_size(self, stored: int) -> int:
        """A lone row is taken twice, which leaves its mean loss the same, as BatchNorm refuses one."""
        return self.training.batch_size or max(stored, 2)

    def draw_batches(self, batches: int) -> Batch:
        """That many batches of stored rows, end to end, or of stand-ins with the network's predictions."""
        if not self.reads_rows:
            x, arms, weights = self.stand_ins()
            ladder, draws = weights.cumsum(1), self._row_draws(batches * self.batch_size(len(arms[0])))
            rows = torch.searchsorted(ladder, draws * ladder[:, -1:])
            batch = Batch(x, rows, arms.gather(1, rows))
            targets = self.as_rewards(self.network.values(self.params, batch))
            return self.with_loss(batch._replace(targets=targets.to(self.lanes.dtype)))
        if self.training.batch_size is None:
            stored = max(self.history.count, 1)
            rows = torch.arange(self.batch_size(stored), device=self.lanes.device) % stored
            return self.with_loss(self.history.batch(rows.repeat(len(self.lanes), batches)))
        return self.with_loss(self.history.sample(self._row_draws(batches * self.training.batch_size)))

    def check(self, problem: Problem) -> None:
        network = self.model.network(problem)
        if not network.has_features and (
            self.needs_hidden_layer or self.outputs_per_arm() > network.outputs_per_arm
        ):
            raise InputError(
                f"model: {type(self).__name__} builds on the last hidden layer, "
                "so the module should return the result of an nn.Linear"
            )

    def warnings(self, problem: Problem) -> list[str]:
        found, every = self.model.warnings(problem), self.training.every
        if self.training.dense_rounds == 0 and every >= problem.rounds > 1:
            return [*found, f"update.every={every} with {problem.rounds} rounds: the network is never fitted"]
        return found

    def unused_settings(self, problem: Problem) -> set[str]:
        own_loss = {"update.loss"} if self.overrides("loss") else set()
        return self.model.unused_settings(problem) | self.training.unused_settings() | own_loss

    @property
    def is_built_in(self) -> bool:
        return all(map(is_built_in, (self, self.model, self.training)))

    @property
    def backend(self) -> str:
        return self.network.backend
