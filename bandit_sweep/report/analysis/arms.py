"""How often each arm was played, as the rounds went by."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandit_sweep.report.analysis.scores import Cell
from bandit_sweep.report.analysis.statistics import Floats

WINDOWS = 50
SHORTEST = 20  # the fewest rounds in a window


class Shares(NamedTuple):
    edges: NDArray[np.int_]  # of the windows, in rounds
    by_seed: dict[int, Floats]  # [windows, arms], each row summing to 1

    def of(self, arms: list[int], seed: int | None = None) -> Floats:
        """[windows, those arms and then the rest], of one seed or as a mean over all."""
        runs = self.by_seed.values() if seed is None else [self.by_seed[seed]]
        padded = (np.pad(run, ((0, 0), (0, max(arms) + 1))) for run in runs)
        shares = np.mean([run[:, arms] for run in padded], axis=0)
        return np.column_stack([shares, np.maximum(0, 1 - shares.sum(1))])


def arm_shares(cell: Cell, column: str = "arm") -> Shares | None:
    """None if the runs lack the column, or if their arms are a query's documents, which change each round."""
    rounds = cell.board.horizon
    edges = np.linspace(0, rounds, np.clip(rounds // SHORTEST, 1, WINDOWS) + 1).round().astype(int)
    by_seed = {}
    for seed, run in cell.runs.items():
        columns = run.columns({column, "document"}.__contains__)
        if columns.keys() != {column}:
            return None
        arms = columns[column][:rounds].astype(int)
        windows = np.split(arms, edges[1:-1])
        by_seed[seed] = np.array([np.bincount(one, minlength=arms.max() + 1) / len(one) for one in windows])
    return Shares(edges, by_seed) if by_seed else None


def most_played(all_shares: list[Shares]) -> list[int]:
    """The played arms, sorted by their highest share of any one run."""
    peaks: Counter[int] = Counter()
    for run in (run for shares in all_shares for run in shares.by_seed.values()):
        peaks |= Counter(dict(enumerate(run.mean(0))))
    return [arm for arm, _ in peaks.most_common()]
