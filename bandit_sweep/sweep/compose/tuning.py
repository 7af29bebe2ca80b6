"""What `tune=true` tries for an agent: its `grid:`, or with `trials=N`, points of its `space:`."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from bandit_sweep.config.keys import settings_in
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import Composer
from bandit_sweep.sweep.compose.grids import Axis, Grid, check_searchable, parsed_axis
from bandit_sweep.sweep.compose.group_configs import GroupConfig
from bandit_sweep.sweep.compose.sobol import MAX_TRIALS, sobol_trials

_EXAMPLE = "agent.alpha: tag(log, interval(0.01, 3))"


@dataclass(frozen=True)
class Tuning:
    axes: list[Axis]
    trials: int | None = None  # None tries every combination

    @property
    def size(self) -> int:
        return self.trials or math.prod(len(axis.values) for axis in self.axes)

    def settings(self) -> list[dict[str, Any]]:
        space = {axis.key: axis.values for axis in self.axes}
        if self.trials:
            return sobol_trials(space, self.trials)
        return [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]


def checked_trials(axis: Axis) -> int | None:
    trials, *others = axis.values
    if others:
        raise InputError(f"{axis}: takes one value, as the largest holds the trials of all the others")
    if trials is not None and (type(trials) is not int or not 1 <= trials <= MAX_TRIALS):
        raise InputError(f"{axis}: should be a whole number from 1 to {MAX_TRIALS:,}, or null for the grid")
    return trials


def grid_of(base: GroupConfig, given: Grid) -> Tuning:
    """`given` is what the command line and the experiment set: those keys are not tuned."""
    where = f"the `grid:` of agent={base.choices['agent']}"
    grid = base.config["agent"].get("grid") or {}
    if not isinstance(grid, dict) or not all(isinstance(values, list) and values for values in grid.values()):
        raise InputError(f"{where} should map dotted keys to lists, as in `agent.alpha: [0.1, 1]`")
    return Tuning([Axis(key, grid[key]) for key in base.applicable(grid, where) if key not in given])


def search_of(composer: Composer, base: GroupConfig, given: Grid, trials: int) -> Tuning:
    """A range in `given` joins the space, and a value there takes its key out of it."""
    agent, name = base.config["agent"], base.choices["agent"]
    ranges = [axis for axis in given.values() if axis.is_range]
    space = None if "space" in settings_in(agent) else agent.get("space")
    if space is None and agent.get("grid") != {} and not ranges:
        raise InputError(
            f"trials={trials}: agent={name} has no `space:` that maps dotted keys to ranges. Add one to its "
            f"YAML file, with lines such as `{_EXAMPLE}`, or give a range here, as "
            "'agent.KEY=interval(LOW,HIGH)'. With `space: {}` it plays untuned"
        )
    where = f"the `space:` of agent={name}"
    keys = [key for key in base.applicable(space or {}, where) if key not in given]
    try:
        axes = [_dimension(composer, key, agent["space"][key]) for key in keys]
    except InputError as error:
        raise InputError(f"in {where}, {error}") from None
    return Tuning([*axes, *ranges], trials if axes or ranges else None)


def _dimension(composer: Composer, key: str, written: Any) -> Axis:
    check_searchable(key, f"{key}={written}")
    if isinstance(written, list) and written:
        return Axis(key, written)
    if isinstance(written, str) and written.strip().endswith(")"):
        return parsed_axis(composer, f"{key}={written.strip()}")
    raise InputError(f"{key}: {written} should be a range, as in `{_EXAMPLE}`, or a list of alternatives")
