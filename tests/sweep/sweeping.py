"""What the tests of the command share."""

import json
from pathlib import Path

from bandit_sweep import load
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.pack_locks import PackLock, started_packs

QUIET = ("wandb.mode=disabled", "report=false")


def succeeded(running):
    running.wait()
    assert running.returncode == 0, running.stdout + running.stderr
    return running


def refused(running):
    """The one line with which a command turned its input down."""
    running.wait()
    assert running.returncode == 2, running.stdout + running.stderr
    (line,) = running.stderr.splitlines()
    return line


def bits(folder):
    return {path.parent.name: path.read_bytes() for path in Path(folder).glob("runs/*/rounds.parquet")}


def records(folder):
    return {path.parent.name: json.loads(path.read_text()) for path in Path(folder).glob("runs/*/run.json")}


def statuses(folder):
    return load(folder).summary["status"].value_counts().to_dict()


def furthest_round(folder):
    """By the heartbeats of the packs in play."""
    beats = [PackLock(Folder(folder), pack).heartbeat() for pack in started_packs(Folder(folder))]
    return max((beat.round for beat in beats if beat), default=0)
