"""All that the analysis finds in some folders, for the page and the terminal to share."""

from collections.abc import Sequence
from pathlib import Path

from bandit_sweep.report.analysis.axes import families_of, one_of_each
from bandit_sweep.report.analysis.frontier import frontiers_of
from bandit_sweep.report.analysis.leaderboard import leaderboard
from bandit_sweep.report.analysis.lineup import Lineup
from bandit_sweep.report.analysis.suite import suite_of
from bandit_sweep.report.analysis.verdict import judge_folders


class Findings:
    def __init__(self, folders: Sequence[Path], lineup: Lineup | None = None) -> None:
        self.verdicts = judge_folders(folders, lineup)
        self.boards = [verdict.board for verdict in self.verdicts]
        self.families = families_of(self.boards)
        self.frontiers = frontiers_of(self.families)
        self.ranked = one_of_each(self.families)  # the boards of the leaderboard
        self.suite = suite_of(self.ranked)
        self.standings = leaderboard(self.suite) if self.suite else []
