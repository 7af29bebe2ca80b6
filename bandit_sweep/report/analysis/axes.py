"""Environments that differ only in their settings are one environment, with an axis for each such setting."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from bandit_sweep.config.description import varying
from bandit_sweep.report.analysis.grouping import describe, grouped, in_order, show
from bandit_sweep.report.analysis.scores import Scoreboard


class Slice(NamedTuple):
    """The boards of a family that agree in all settings but some."""

    title: str
    boards: list[Scoreboard]


class Family:
    """The boards that have the same environment, name and data."""

    def __init__(self, boards: list[Scoreboard]) -> None:
        self.boards, self.name = boards, boards[0].problem.name
        settings = {board: _settings_of(board) for board in boards}
        self.keys = varying(settings.values())
        self.swept = {board: {key: own.get(key) for key in self.keys} for board, own in settings.items()}

    def slices(self, along: Collection[str]) -> Iterator[Slice]:
        """Each is in the order of the settings that it runs `along`."""
        fixed, moving = ([key for key in self.keys if (key in along) == moves] for moves in (False, True))
        for same in grouped(
            self.boards, lambda board: show([self.swept[board][key] for key in fixed])
        ).values():
            note = describe(self.swept[same[0]], fixed)
            title = f"{self.name} ({note})" if note else self.name if moving else same[0].label
            same.sort(key=lambda board: [in_order(self.swept[board][key]) for key in moving])
            yield Slice(f"{title} [sample]" if same[0].description.data.sample else title, same)


def families_of(boards: Sequence[Scoreboard]) -> list[Family]:
    def identity(board: Scoreboard) -> tuple[str, ...]:
        one = board.description
        return one.env, board.problem.name, one.data.checksum, one.evaluation.name

    return [*map(Family, grouped(boards, identity).values())]


def one_of_each(families: Sequence[Family]) -> list[Scoreboard]:
    """The boards on which to rank the agents across environments: of each family, its first.

    There are none if two families were swept from different settings, which nothing makes comparable.
    """
    firsts = {show(family.swept[family.boards[0]]) for family in families if family.keys}
    boards = [board for family in families for board in (family.boards[:1] if family.keys else family.boards)]
    return boards if len(firsts) < 2 else []


def _settings_of(board: Scoreboard) -> dict[str, Any]:
    conditions = board.description.conditions.settings()
    del conditions["diagnostics"]
    return board.problem.runs[0].problem_settings() | conditions | {"rounds": board.description.rounds}
