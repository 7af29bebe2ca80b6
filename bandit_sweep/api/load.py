"""`bandit_sweep.load`: an output folder as pandas frames. Nothing is read until it is asked for."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bandit_sweep.core.evaluations import COST, FURTHER_TOTALS
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.statuses import RunStatus, run_statuses
from bandit_sweep.results.summary import COLUMNS, summary_rows

if TYPE_CHECKING:
    import pandas as pd

    from bandit_sweep.policies.policy import Policy, UsersTable
    from bandit_sweep.report.analysis.verdict import Verdict

_NUMBERS = {"rounds": "Int64"} | dict.fromkeys(
    ("regret", "reward", "seconds", COST, *FURTHER_TOTALS), "float64"
)


def load(folder: str | os.PathLike[str]) -> "Results":
    """The results in the output folder of a sweep or a single run, finished or not."""
    return Results(Folder.existing(folder))


class Results:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.folder: Path = folder.path
        identity = folder.identity()
        self.id: str = identity["id"]  # these two stay the same when the folder is copied or renamed
        self.name: str = identity["name"]

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each planned run, as in summary.csv. Totals are empty unless it finished."""
        return summary_frame(summary_rows(self._folder, list(self._runs.values())))

    @cached_property
    def rounds(self) -> "pd.DataFrame":
        """A row for each round of each finished run: `run`, `round` (from 0), then its columns."""
        return rounds_frame(
            {n: self.rounds_of(n) for n, run in self._runs.items() if run.status == "finished"}
        )

    def rounds_of(self, run: str, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """One finished run's rounds.parquet."""
        if not self._folder.rounds_file(run).is_file():
            raise InputError(f"{self.folder} has no finished run called {run}")
        table = self._folder.rounds(run, lambda name: columns is None or name in columns)
        return table.to_pandas(use_threads=False).filter(columns or table.column_names)

    def record(self, run: str) -> dict[str, Any]:
        """A run's run.json. For an unfinished run, what was planned, and `error` if it failed."""
        if "_runs" not in vars(self) and not self._folder.missing_files(run):
            return self._folder.record(run)  # one run of thousands needs no look at the others
        if run not in self._runs:
            raise InputError(f"{self.folder} has no run called {run}")
        return self._runs[run].record(self._folder)

    @cached_property
    def verdict(self) -> "pd.DataFrame":
        """The table of report/verdict.csv, whether or not a report was made."""
        return verdict_frame(self._verdicts)

    def policy(self, run: str | None = None, *, users: "UsersTable" = None, trust: bool = False) -> "Policy":
        """What a run has learned, or by default the policy to ship. The rest is as in `load_policy`."""
        from bandit_sweep.policies.policy import load_policy  # imported late, as it loads torch
        from bandit_sweep.report.analysis.verdict import verdict_that_ships

        if run is None:
            return load_policy(str(verdict_that_ships(self._verdicts).policy_file), users=users, trust=trust)
        if not isinstance(run, str) or self._folder.missing_files(run):
            raise InputError(f"{self.folder} has no finished run called {run}: see the column summary.run")
        return load_policy(self._folder.runs / run, users=users, trust=trust)

    @cached_property
    def _verdicts(self) -> "list[Verdict]":
        from bandit_sweep.report.analysis.verdict import judge_folders

        return judge_folders([self.folder])

    @cached_property
    def _runs(self) -> dict[str, RunStatus]:
        return {run.name: run for run in run_statuses(self._folder)}


def summary_frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(rows, columns=list(dict.fromkeys([*COLUMNS, *(key for row in rows for key in row)])))
    return frame.astype({name: kind for name, kind in _NUMBERS.items() if name in frame})


def rounds_frame(frames: "dict[str, pd.DataFrame]") -> "pd.DataFrame":
    import pandas as pd

    if not frames:
        return pd.DataFrame(columns=["run", "round", "arm", "reward", "regret"])
    return pd.concat(frames, names=["run", "round"]).reset_index()


def verdict_frame(verdicts: "list[Verdict]") -> "pd.DataFrame":
    import pandas as pd

    from bandit_sweep.report.render.tables import verdicts_table

    frame = pd.DataFrame(verdicts_table(verdicts).records)
    return frame.assign(**{name: pd.to_numeric(frame[name]) for name in ("finished", "planned", "trials")})
