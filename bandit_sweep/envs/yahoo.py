"""Yahoo! Front Page Today Module (R6A): news articles in changing pools, shown uniformly at random."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.settings import Count, settings
from bandit_sweep.data import sources
from bandit_sweep.data.cache import digest
from bandit_sweep.data.text_input import listed
from bandit_sweep.envs.shared.replay import Replay, ReplayEnvironment
from bandit_sweep.formats.yahoo import load_visits

_PAGE = "the R6A files from https://webscope.sandbox.yahoo.com/catalog.php?datatype=r&did=49"
_FEWEST_VISITS = 3_000_000  # the ten days hold 45.8 million; a day with fewer than this is a sample

Day = Annotated[Count, Field(ge=1, le=10)]  # of May 2009


@settings
class Yahoo(ReplayEnvironment):
    days: Annotated[
        list[Day], Field(min_length=1), BeforeValidator(lambda one: [one] if type(one) is int else one)
    ]
    shuffle: bool

    def __post_init__(self) -> None:
        self.days = sorted(set(self.days))

    def load(self) -> Replay:
        names = [f"yahoo/ydata-fp-td-clicks-v1_0.200905{day:02}.gz" for day in self.days]
        self._files = sources.locate([sources.Source(name=name, page=_PAGE) for name in names])
        log, self._facts = load_visits(self._files)
        return Replay(log, ("product", "user", "item"), None, self.shuffle)

    def describe(self) -> DataDescription:
        log = self.replay.log
        order = "events shuffled" if self.shuffle else "events in time order"
        return DataDescription(
            checksum=digest([file.sha256 for file in self._files]),
            preprocessing=f"{order}, user-by-article terms, then the user's and the article's, no scaling",
            files=[file.record() for file in self._files],
            rows=len(log),
            sample=len(log) < _FEWEST_VISITS * len(self.days),
            arm_names=log.arm_names,
            details=self.details() | self._facts,
        )

    def notes(self) -> list[str]:
        notes, facts = super().notes(), self._facts
        if facts["bad_articles"]:
            notes.append(
                f"articles without six features are not offered ({listed(facts['bad_articles'])}), and the "
                f"{facts['skipped']:,} visits that showed one are left out"
            )
        return notes

    def warnings(self) -> list[str]:
        warnings, malformed = super().warnings(), self._facts["malformed"]
        return warnings + [f"malformed lines left out: {malformed:,}"] * bool(malformed)
