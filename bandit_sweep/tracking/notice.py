"""The one line that says why a command's runs are not reaching W&B.

Any of its jobs may find that out, on any machine. The first leaves it in a file, and the command prints it.
"""

import shlex
from contextlib import suppress
from pathlib import Path

from bandit_sweep.core.messages import warn

_FILE = "wandb-notice.txt"


def leave(plan_home: Path, problem: str) -> None:
    with suppress(OSError), (plan_home / _FILE).open("x", errors="backslashreplace") as file:
        file.write(" ".join(problem.split()) + "\n")


def tell(plan_home: Path) -> None:
    """Prints once, however often it is called."""
    with suppress(OSError):
        if (problem := (plan_home / _FILE).read_text()).endswith("\n"):
            upload = f"python -m bandit_sweep upload {shlex.quote(str(plan_home.parents[1]))}"
            warn(f"{problem.strip()}. To send the runs later: {upload}")
