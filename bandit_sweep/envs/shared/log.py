"""The one environment of every log. A subclass declares a format's keys, and supplies `read`."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.datasets import DataDescription, LogSummary
from bandit_sweep.core.settings import Count, settings
from bandit_sweep.data import limits
from bandit_sweep.data.cache import digest
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.logs.faults import Findings, check_log
from bandit_sweep.logs.folds import Folds
from bandit_sweep.logs.log import Log
from bandit_sweep.logs.replay import Replay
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
    def folds(self) -> Folds:
        return Folds(self.log, self.shuffle)

    @cached_property
    def summary(self) -> LogSummary:
        summary, found = self.log.summary(in_order=not self.shuffle), self._findings
        return summary._replace(faults=found.faults, gaps=found.gaps, dependence=dependence(self.log))

    @property
    def schema(self) -> "Schema":
        """A policy's, in which an arm has the features of the last of its items."""
        schema, arms = self.log.schema, self.log.changing_items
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
        order = "events shuffled" if self.shuffle else "events in the file's order"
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

    def notes(self) -> list[str]:
        named = [self.summary.dependence] if self._causes == {"named"} else []
        return [*self.log.source.notes, self._method.note(self.summary), *named]

    def warnings(self) -> list[str]:
        summary, found = self.summary, self._findings
        warnings = [*self._method.warnings(summary), *found.faults, *found.gaps]
        if self._causes - {"named"}:
            warnings.append(summary.dependence)
        return [*warnings, *found.order, *self.log.source.warnings]

    def unused_settings(self) -> set[str]:
        return super().unused_settings() | ({"env.pool"} if self.evaluation == "offline" else set())

    def resident_bytes(self) -> int:
        products = self.log.schema.products
        return self.log.users.nbytes + (products.item_factors[1:].nbytes if products else 0)

    @property
    def _method(self) -> Replay | Folds:
        return self.replay if self.evaluation == "replay" else self.folds

    @property
    def _causes(self) -> set[str]:
        return set(self.log.clustering.causes if self.log.clustering else ())

    @cached_property
    def _findings(self) -> Findings:
        return check_log(self.log.given_kept(), self.evaluation == "replay", self.shuffle)
