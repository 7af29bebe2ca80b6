"""`bandit_sweep.load`: an output folder's results, and its runs' policies."""

import os
from typing import TYPE_CHECKING

from bandit_sweep.errors import InputError
from bandit_sweep.results import loading
from bandit_sweep.results.folder import Folder

if TYPE_CHECKING:
    from bandit_sweep.policies.policy import Policy


def load(folder: str | os.PathLike[str]) -> "Results":
    """The results in the output folder of a sweep or a single run, finished or not."""
    return Results(Folder.existing(folder))


class Results(loading.Results):
    def policy(self, run: str, *, trust: bool = False) -> "Policy":
        """What a run has learned, ready to choose. `trust` is as in `load_policy`."""
        from bandit_sweep.policies.policy import load_policy  # imported late, as it loads torch

        if not isinstance(run, str) or self._folder.missing_files(run):
            raise InputError(f"{self.folder} has no finished run called {run}: see the column summary.run")
        return load_policy(self._folder.runs / run, trust=trust)
