"""Weights & Biases, as a mirror of the output folder. wandb is imported only when it is used."""

import logging
import multiprocessing
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bandit_sweep.errors import InputError

log = logging.getLogger(__name__)


def mirror(folder: Path, runs: Sequence[str], options: Mapping[str, Any]) -> None:
    """Copy those of `runs` that finished to W&B. Whatever goes wrong costs a warning and nothing else."""
    mode = options["mode"]
    if mode == "auto" and os.environ.get("WANDB_MODE") in ("offline", "disabled"):
        mode = os.environ["WANDB_MODE"]
    if mode == "disabled" or not runs:
        return
    try:
        from bandit_sweep.tracking.sender import Sender

        Sender(folder, options["project"], options["entity"]).mirror(runs, mode)
    except Exception as error:
        log.warning("W&B was skipped (%s). The results are safe in %s; `upload` sends them.", error, folder)


def upload(folder: Path, project: str | None, entity: str | None) -> int:
    """Send the folder's finished runs that the server lacks, and save its workspace. Returns how many."""
    import wandb

    from bandit_sweep.tracking.sender import Sender

    try:
        return Sender(folder, project, entity).upload()
    except (wandb.Error, TimeoutError, multiprocessing.TimeoutError) as error:
        raise InputError(f"the upload to W&B stopped ({error}); repeat it to send the rest") from error
