"""The tuned agents' best settings, as an experiment that runs as it is."""

from typing import Any

import yaml

from bandit_sweep.config.keys import GROUPS
from bandit_sweep.report.analysis.scores import Cell, Scoreboard

HEADER = """\
# @package _global_
# The best setting of each tuned agent in each environment, on seeds that did not choose it.
#   python -m bandit_sweep --config-dir REPORT_FOLDER +experiment=winners -m
# If the sweep had a --config-dir of its own, give that one as well.
"""


def winners_yaml(boards: list[Scoreboard]) -> str | None:
    """Agents that were not tuned come along as baselines. None if no tuning is complete."""
    cells = [cell for board in boards for cell in board.cells if cell.winner and cell.contender.settled]
    if not any(cell.contender.tuned for cell in cells):
        return None
    first = 1 + max(seed for board in boards for cell in board.cells for seed in cell.contender.seeds)
    seeds = f"range({first}, {first + max(len(cell.contender.seeds) for cell in cells)})"
    grids = [_grid(cell) | {"seed": seeds} for cell in cells]
    return HEADER + yaml.safe_dump(
        {"grids": grids}, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


def _grid(cell: Cell) -> dict[str, Any]:
    """Every setting is spelt out, so that a later change of defaults does not change the experiment."""
    assert cell.winner is not None
    description = next(iter(cell.winner.runs.values())).description
    used = {key.partition(".")[0] for key in cell.winner.settings}
    grid = {"agent": description.agent, "env": description.env, "rounds": description.rounds}
    grid |= {group: preset for group, preset in description.presets.items() if group in used}
    for group in GROUPS:
        for name, value in description.config[group].items():
            key = f"{group}.{name}"
            # The data's path is no part of a run's identity, but is needed to run it.
            if name != "_target_" and (group == "env" or key in cell.winner.settings):
                grid[key] = value
    return {key: [_literal(value)] for key, value in grid.items()}


def _literal(value: Any) -> Any:
    """Keeps OmegaConf from reading a user's text as an interpolation."""
    if isinstance(value, list):
        return [_literal(item) for item in value]
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return value.replace("${", r"\${") if isinstance(value, str) else value
