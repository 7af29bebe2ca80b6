"""Uniform: every arm on offer with equal probability. The floor that any learner must beat."""

from collections.abc import Iterator

from bandit_sweep.toolkit import Choice, Contexts, LaneAgent, LoggedRows, settings


@settings
class Uniform(LaneAgent):
    takes_new_arms = True

    def select(self, contexts: Contexts) -> Choice:
        return self.best(self.indifferent(contexts), contexts)

    def fit_log(self, rows: LoggedRows) -> Iterator[None]:
        self.round = len(rows)  # It has nothing to learn.
        yield
