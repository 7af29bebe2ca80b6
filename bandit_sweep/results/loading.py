"""An output folder as pandas frames. Nothing is read, and pandas is not imported, until it is asked for."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bandit_sweep.core.evaluations import FURTHER_TOTALS
from bandit_sweep.errors import InputError
from bandit_sweep.results.folder import Folder, damaged
from bandit_sweep.results.statuses import RunStatus, run_statuses
from bandit_sweep.results.summary import COLUMNS, summary_rows

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = {"rounds": "Int64"} | dict.fromkeys(("regret", "reward", "seconds", *FURTHER_TOTALS), "float64")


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
        from pyarrow import parquet

        path = self._folder.rounds_file(run)
        if not path.is_file():
            raise InputError(f"{self.folder} has no finished run called {run}")
        try:
            with parquet.ParquetFile(path) as file:
                return file.read(columns, use_threads=False).to_pandas(use_threads=False)
        except (ValueError, OSError) as error:
            raise damaged(path, error) from None

    def record(self, run: str) -> dict[str, Any]:
        """A run's run.json. For an unfinished run, what was planned, and `error` if it failed."""
        if "_runs" not in vars(self) and not self._folder.missing_files(run):
            return self._folder.record(run)  # one run of thousands needs no look at the others
        if run not in self._runs:
            raise InputError(f"{self.folder} has no run called {run}")
        return self._runs[run].record(self._folder)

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
