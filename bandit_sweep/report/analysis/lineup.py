"""Which agents and environments a report shows, in what order, and under what names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from bandit_sweep.core.messages import choices, warn
from bandit_sweep.errors import InputError
from bandit_sweep.report.analysis.grouping import Contender, StoredProblem

Entry = TypeVar("Entry", StoredProblem, Contender)


@dataclass(frozen=True)
class Lineup:
    """A label such as `npr (width=16)` refers to one entry, and a name such as `npr` to all of that name."""

    source: str  # the style file, for messages
    names: Mapping[str, str] = field(default_factory=dict)
    agents: Sequence[str] = ()  # empty is all, in the order of planning
    environments: Sequence[str] = ()
    colours: Mapping[str, str] = field(default_factory=dict)  # of agents
    highlight: Sequence[str] = ()


def arranged(problems: list[StoredProblem], lineup: Lineup | None) -> list[StoredProblem]:
    if lineup is None:
        return problems
    rows = _aliases([contender for problem in problems for contender in problem.contenders])
    columns, where = _aliases(problems), f"--style {lineup.source}"

    def absent(key: str, known: set[str]) -> list[str]:
        names = (name for name in getattr(lineup, key) if name not in known)
        return [f"{where}: {key}: the results have no {name}; {choices(name, known)}" for name in names]

    if errors := absent("agents", rows) + absent("environments", columns):
        raise InputError(errors[0])
    arms = {arm for problem in problems for arm in problem.arm_names or ()}
    for message in (
        absent("names", rows | columns | arms) + absent("colours", rows) + absent("highlight", rows)
    ):
        warn(message)  # It is no error, as one file may serve several sweeps.

    for problem in problems:
        problem.contenders = _chosen(problem.contenders, lineup.agents)
        problem.renamed = {old: new for old, new in lineup.names.items() if old not in rows | columns}
        for one in problem.contenders:
            one.colour = lineup.colours.get(one.label, lineup.colours.get(one.name))
            one.highlighted = one.label in lineup.highlight or one.name in lineup.highlight
    problems = _chosen([problem for problem in problems if problem.contenders], lineup.environments)
    if not problems:
        raise InputError(f"{where}: none of its agents played any of its environments")
    for entries in (problems, [contender for problem in problems for contender in problem.contenders]):
        _rename(entries, lineup)
    return problems


def _aliases(entries: Sequence[Entry]) -> set[str]:
    return {alias for entry in entries for alias in (entry.label, entry.name)}


def _chosen(entries: list[Entry], wanted: Sequence[str]) -> list[Entry]:
    if not wanted:
        return entries
    places = {name: place for place, name in enumerate(wanted)}
    kept = [entry for entry in entries if entry.label in places or entry.name in places]
    return sorted(kept, key=lambda entry: places[entry.label if entry.label in places else entry.name])


def _rename(entries: Sequence[StoredProblem | Contender], lineup: Lineup) -> None:
    """Rows and columns are matched by their labels, so no two may get the same one."""
    labels = {}
    for entry in entries:
        old, name = entry.label, lineup.names.get(entry.name, entry.name)
        labels[old] = entry.label = lineup.names.get(old, name + old.removeprefix(entry.name))
        entry.name = name
    for label, times in Counter(labels.values()).items():
        if times > 1:
            twins = " and ".join(old for old, new in labels.items() if new == label)
            raise InputError(f"--style {lineup.source}: names: {twins} would both be called {label}")
