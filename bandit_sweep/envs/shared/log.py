"""The one environment of every log. A subclass declares a format's keys, and supplies `read`."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.datasets import DataDescription, LogSummary
from bandit_sweep.core.settings import Count, settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import digest
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.logs.changes import Changes, changes_in
from bandit_sweep.logs.faults import Findings, check_log
from bandit_sweep.logs.folds import Folds
from bandit_sweep.logs.log import Log
from bandit_sweep.logs.periods import Periods
from bandit_sweep.logs.replay import Replay
from bandit_sweep.logs.single_arm import ArmValues, fit_rewards
from bandit_sweep.logs.units import dependence, with_units

if TYPE_CHECKING:  # Live play does without Arrow's functions, which are slow to load.
    from bandit_sweep.features.schema import Schema

Pool = Annotated[Count, Field(ge=2, le=limits.ARMS)] | None  # the key `pool`, which a format may declare


@settings
class LogEnvironment(Environment):
    evaluation: Literal["replay", "offline"]
    shuffle: bool

    @abstractmethod
    def read(self) -> Log:
        """Called once, by `log`."""

    @cached_property
    def log(self) -> Log:
        log = self.read()
        log = log if log.clustering else with_units(log)
        return log if self.evaluation == "replay" else log.given_kept()

    @cached_property
    def replay(self) -> Replay:
        """Offline it only makes the events' contexts, with all the arms on offer."""
        pool = getattr(self, "pool", None) if self.evaluation == "replay" else None
        return Replay(self.log, None if pool == len(self.log.item_arms) else pool, self.shuffle)

    @cached_property
    def periods(self) -> Periods:
        return Periods(self.log)

    @cached_property
    def changes(self) -> Changes:
        found = self._changes_found
        # Where the log is at fault, what seems to be a change may be part of that fault.
        return Changes(levels=found.levels) if self._findings.faults else found

    @cached_property
    def folds(self) -> Folds:
        """Of the events since the world last changed."""
        return Folds(self.log, self.shuffle, int(self.periods.starts[self.changes.world]))

    @cached_property
    def levelled_rewards(self) -> NDArray[Any]:
        """Less what their time adds to every arm."""
        return np.asarray(self.log.rewards - self.changes.levels)

    @cached_property
    def single_arm(self) -> ArmValues:
        """From all the events that policies are fitted to."""
        log, rewards, events = self.log, self.levelled_rewards, np.sort(self.folds.order(0))
        values = fit_rewards(log, rewards, events).arms
        return values._replace(means=values.means + (log.rewards - rewards)[events].mean())

    @cached_property
    def summary(self) -> LogSummary:
        summary, found = self.log.summary(in_order=not self.shuffle), self._findings
        summary = summary._replace(faults=found.faults, gaps=found.gaps, dependence=dependence(self.log))
        if self.evaluation == "replay":
            return summary
        changes, periods = self.changes, self.periods
        return summary._replace(
            periods=periods.names,
            timed=self._is_timed,
            counted_from=changes.latest,
            change=changes.in_words(periods, self.log),
            first_end=changes.first_end,
            may_be_late=changes.may_be_late,
        )

    @property
    def schema(self) -> "Schema":
        """A policy's, with any items never shown. An arm has the features of the last of its items."""
        schema, arms = self.log.schema, self.log.changing_items
        if self.log.unshown_items:
            return schema.with_arms(*self.log.unshown_items)
        if schema.products is None or arms is None:
            return schema
        last = len(arms) - np.unique(arms[::-1], return_index=True)[1]  # counted from 1
        factors = schema.products.item_factors[np.append(0, last)]
        return replace(schema, products=schema.products._replace(item_factors=factors))

    def problem(self, rounds: int | None) -> Problem:
        log, replay, horizon = self.log, self.replay, self._method.horizon(rounds)
        return Problem(replay.slots, (replay.features,), replay.per_arm, horizon, log.proposed is not None)

    def describe(self) -> DataDescription:
        source = self.log.source
        kept = "in the file's order" if self.log.rows is None else "in order of time"
        order = f"events {'shuffled' if self.shuffle else kept}"
        pool = f", pools of {self.replay.pool}" if self.replay.pool else ""
        doubt = ", propensities that the log contradicts" if self._findings.contradicted else ""
        return DataDescription(
            checksum=digest([file.sha256 for file in source.files]),
            preprocessing=f"{order}, {source.contexts}{pool}{doubt}",
            files=[file.record() for file in source.files],
            rows=len(self.log),
            sample=source.sample,
            arm_names=self.log.schema.arm_names,
            details=self.summary.as_details() | dict(source.details),
        )

    def decisions(self) -> list[str]:
        return list(self.log.source.decisions)

    def notes(self) -> list[str]:
        named = [self.summary.dependence] if self._causes == {"named"} else []
        return [*self.decisions(), *self.log.source.notes, self._method.note(self.summary), *named]

    def warnings(self) -> list[str]:
        summary, found = self.summary, self._findings
        warnings = [*self._method.warnings(summary), *found.faults, *found.gaps]
        if self._causes - {"named"} and not found.faults:
            warnings.append(summary.dependence)
        if summary.change:
            warnings.append(summary.change)
        return [*warnings, *found.warnings, *self.log.source.warnings]

    def unused_settings(self) -> set[str]:
        return super().unused_settings() | ({"env.pool"} if self.evaluation == "offline" else set())

    def resident_bytes(self) -> int:
        products = self.log.schema.products
        return self.log.users.nbytes + (products.item_factors[1:].nbytes if products else 0)

    @property
    def _method(self) -> Replay | Folds:
        return self.replay if self.evaluation == "replay" else self.folds

    @property
    def _is_timed(self) -> bool:
        """To keep the file's order is to say that it runs from the oldest event to the newest."""
        return (self.log.times is not None and not self.log.source.time_is_guess) or not self.shuffle

    @property
    def _causes(self) -> set[str]:
        return set(self.log.clustering.causes if self.log.clustering else ())

    @cached_property
    def _changes_found(self) -> Changes:
        """Replay plays the whole log, and so looks for none."""
        return (
            Changes() if self.evaluation == "replay" else changes_in(self.log, self.periods, self._is_timed)
        )

    @cached_property
    def _findings(self) -> Findings:
        change, replayed = self._changes_found.world, self.evaluation == "replay"
        return check_log(self.log.given_kept(), self.periods, change, replayed, self.shuffle)
