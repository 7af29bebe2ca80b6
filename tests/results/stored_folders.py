"""Helpers for the tests of what earlier releases stored."""

import json
import shlex

from bandit_sweep.sweep.compose.composer import composing
from bandit_sweep.sweep.compose.expand import variants_of
from bandit_sweep.sweep.compose.grids import read_command_line
from bandit_sweep.sweep.plan.planner import Planner


def bits(folder, pattern="*"):
    return {path.parent.name: path.read_bytes() for path in folder.glob(f"runs/{pattern}/rounds.parquet")}


def commands_in(folder):
    """The arguments of the command that wrote each plan."""
    plans = [json.loads(path.read_text()) for path in sorted(folder.glob("plans/*/plan.json"))]
    return [shlex.split(plan["packs"][0]["command"])[3:] for plan in plans]


def described(line, config_dirs=()):
    """What a command line would play, by name."""
    with composing(list(config_dirs)) as composer:
        typed = read_command_line(composer, line.split())
        variants = variants_of(composer, composer.compose(typed.shared), typed)
    packs = Planner("").plan(variants, typed.axes, dry_run=False)
    return {run.description.name: run.description for pack in packs for run in pack.runs}


def names_of(line, config_dirs=()):
    return sorted(described(line, config_dirs))
