"""The tuned agents' best settings, as an experiment that runs as it is."""

import shlex
import textwrap
from pathlib import Path
from typing import Any

import yaml

from bandit_sweep.config.keys import GROUPS, escape_interpolations
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.results.plan_file import read_plans

HEADER = """\
# @package _global_
# The best setting of each tuned agent in each environment, on seeds that did not choose it.
# To run it, from the report's folder:
"""


def winners_command(boards: list[Scoreboard]) -> str:
    """The command that runs the winners. It names the folders of the user's YAML files and modules."""
    runs = [run for board in boards for run in board.problem.runs]
    modules = {name for run in runs for name in run.record["sources"]} - {"bandit_sweep"}
    choices = {
        f"{group}/{name}.yaml"
        for one in (run.description for run in runs)
        for group, name in ({"agent": one.agent, "env": one.env} | one.presets).items()
    }
    needed, folders = [*choices, *modules, *(f"{name}.py" for name in modules)], ["."]
    for plan in (
        plan
        for folder in dict.fromkeys(run.folder for run in runs if run.folder)
        for plan in read_plans(folder)
    ):
        folders += plan.module_dirs[1:]
        folders += [cwd for cwd in plan.module_dirs[:1] if any(Path(cwd, one).exists() for one in needed)]
    flags = shlex.join(word for folder in dict.fromkeys(folders) for word in ("--config-dir", folder))
    return f"python -m bandit_sweep {flags} +experiment=winners -m"


def winners_yaml(boards: list[Scoreboard]) -> str | None:
    """Agents that were not tuned come along as baselines. None if no tuning is complete."""
    cells = [cell for board in boards for cell in board.cells if cell.winner and cell.contender.settled]
    if not any(cell.contender.tuned for cell in cells):
        return None
    first = 1 + max(seed for board in boards for cell in board.cells for seed in cell.contender.seeds)
    seeds = f"range({first}, {first + max(len(cell.contender.seeds) for cell in cells)})"
    grids = [_grid(cell) | {"seed": seeds} for cell in cells]
    body = yaml.safe_dump({"grids": grids}, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return f"{HEADER}{textwrap.indent(winners_command(boards), '#   ')}\n{body}"


def _grid(cell: Cell) -> dict[str, Any]:
    """Every setting is spelt out, so that a later change of defaults does not change the experiment."""
    assert cell.winner is not None
    run = next(iter(cell.winner.runs.values()))
    description = run.description
    used = {key.partition(".")[0] for key in cell.winner.settings}
    grid = {"agent": description.agent, "env": description.env, "rounds": description.rounds}
    grid |= {group: preset for group, preset in description.presets.items() if group in used}
    for group in GROUPS:
        for name, value in description.config[group].items():
            key = f"{group}.{name}"
            # The data's path is no part of a run's identity, but is needed to run it.
            if name != "_target_" and (group == "env" or key in cell.winner.settings):
                grid[key] = value
    return {key: [escape_interpolations(value)] for key, value in (grid | run.conditions()).items()}
