"""Yahoo! Front Page Today Module (R6A): news articles in changing pools, shown uniformly at random."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from bandit_sweep.core.settings import Count, settings
from bandit_sweep.data import sources
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.formats.yahoo import read_visits
from bandit_sweep.logs.log import Log

_PAGE = "the R6A files from https://webscope.sandbox.yahoo.com/catalog.php?datatype=r&did=49"

Day = Annotated[Count, Field(ge=1, le=10)]  # of May 2009


@settings
class Yahoo(LogEnvironment):
    days: Annotated[
        list[Day], Field(min_length=1), BeforeValidator(lambda one: [one] if type(one) is int else one)
    ]

    def __post_init__(self) -> None:
        self.days = sorted(set(self.days))

    def read(self) -> Log:
        names = [f"yahoo/ydata-fp-td-clicks-v1_0.200905{day:02}.gz" for day in self.days]
        return read_visits(sources.locate([sources.Source(name=name, page=_PAGE) for name in names]))
