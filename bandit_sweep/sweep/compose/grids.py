"""What to sweep: the command line's overrides and an experiment's grids, as lists of values by key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

from hydra.core.override_parser.types import (
    ChoiceSweep,
    Glob,
    IntervalSweep,
    Override,
    QuotedString,
    RangeSweep,
    Sweep,
)
from omegaconf import DictConfig, OmegaConf

from bandit_sweep.config.keys import escape_interpolations
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import Composer, plain
from bandit_sweep.sweep.compose.hydra_keys import refuse_typed_record
from bandit_sweep.sweep.compose.ranges import values_of
from bandit_sweep.sweep.compose.sobol import Interval
from bandit_sweep.sweep.options import OPTION_KEYS


@dataclass(frozen=True)
class Axis:
    key: str
    values: list[Any]
    prefix: str = ""  # Hydra's + or ++, which add a key
    optional: bool = False  # true if the command line may have removed every agent or env that has the key
    is_pattern: bool = False  # true if the values are those that a glob matched

    @property
    def is_range(self) -> bool:
        """Its one value is an `Interval`, from which trials are drawn."""
        return isinstance(self.values[0], Interval)

    def __str__(self) -> str:
        shown = [*self.values[:5], "..."] if len(self.values) > 6 else self.values
        return f"{self.prefix}{self.key}={','.join('null' if v is None else str(v) for v in shown)}"


Grid = dict[str, Axis]


@dataclass
class CommandLine:
    typed: list[str]
    shared: list[str] = field(default_factory=list)  # overrides that hold for the whole sweep
    axes: Grid = field(default_factory=dict)  # those that describe runs
    sweeps: dict[str, str] = field(default_factory=dict)  # the text of those that need -m, by key


def read_command_line(composer: Composer, overrides: list[str]) -> CommandLine:
    line = CommandLine(overrides)
    for text in overrides:
        override = composer.parse(text)
        refuse_typed_record(key := override.key_or_group)
        if key == "experiment" or (key.startswith("hydra/") and not override.is_delete()):
            composer.check_choice(key, _only_value(override))
            line.shared.append(f"+{text.lstrip('+')}" if key == "experiment" else text)
        elif _holds_for_all(key) or override.is_delete() or override.package:
            _only_value(override)
            line.shared.append(text)
        else:
            line.axes[key] = _axis(override)
            if override.is_sweep_override():
                line.sweeps[key] = text
    return line


def read_grids(composer: Composer, config: DictConfig, typed: Grid) -> list[Grid]:
    """The grids to expand, cut down and overridden by the command line's axes, `typed`."""
    params = plain(config.hydra.sweeper).get("params") or {}
    common = _by_key([parsed_axis(composer, f"{key}={value}") for key, value in params.items()])
    written = plain(config.grids) if OmegaConf.is_list(config.grids) else config.grids or []
    if not isinstance(written, list) or not all(isinstance(grid, dict) for grid in written):
        raise InputError(
            "grids should be a list, each item a mapping such as {agent: [a, b], seed: range(5)}"
        )
    grids = [common | _written_grid(composer, grid) for grid in written or [{}]]
    for axis in (axis for grid in grids for axis in grid.values()):
        if _holds_for_all(axis.key):
            raise InputError(f"{axis}: it holds for the whole sweep, so set it outside the grids")
    for group in ("agent", "env"):
        if group in typed:
            grids = _cut(grids, typed[group])
    others = {key: axis for key, axis in typed.items() if key not in ("agent", "env")}
    if "env.name" in typed and all("env.name" in grid for grid in grids):
        named = [name for grid in grids for name in grid["env.name"].values]
        if all(name in named for name in typed["env.name"].values):  # A table's settings may suit no other.
            grids = _cut(grids, others.pop("env.name"))
    return [
        {key: replace(axis, optional=key.partition(".")[0] in typed) for key, axis in grid.items()} | others
        for grid in grids
    ]


def parsed_axis(composer: Composer, text: str) -> Axis:
    return _axis(composer.parse(text))


def check_searchable(key: str, shown: str) -> None:
    if not re.match(r"(agent|model|update)\.(?!prefers\b)", key):
        raise InputError(
            f"{shown}: only settings of agent, model and update can be searched; to sweep {key}, list its "
            "values as a,b,c or range(START,STOP,STEP)"
        )


def _holds_for_all(key: str) -> bool:
    return re.split(r"[./]", key)[0] in ("hydra", "grids", *OPTION_KEYS)


def _only_value(override: Override) -> Any:
    if override.is_sweep_override():
        raise InputError(f"{override.input_line}: {override.key_or_group} takes one value in a command")
    return override.value()


def _axis(override: Override) -> Axis:
    prefix = "++" if override.is_force_add() else "+" if override.is_add() else ""
    if override.is_interval_sweep():
        check_searchable(override.key_or_group, str(override.input_line))
    try:
        values = _unquoted(_values(override))
        return Axis(override.key_or_group, values, prefix, is_pattern=isinstance(override.value(), Glob))
    except ValueError as error:
        raise InputError(f"{override.input_line}: {error}") from None


def _values(override: Override) -> list[Any]:
    """`shuffle` changes nothing: the order of play is the planner's, and a command's packs must not vary."""
    value = override.value()
    if isinstance(value, RangeSweep):
        return values_of(value)
    if isinstance(value, IntervalSweep):
        return [Interval.of(value)]
    if isinstance(value, ChoiceSweep):
        return value.list
    if not isinstance(value, Glob):
        return [value]
    if names := [name for name in override.sweep_iterator() if _is_installed(name)]:
        return names
    raise ValueError("matches no choice; `list` shows them")


def _is_installed(choice: Any) -> bool:
    """A pattern passes over a choice whose optional extra is missing."""
    return choice != "vw" or find_spec("vowpalwabbit") is not None


def _unquoted(value: Any) -> Any:
    if isinstance(value, Sweep | Glob):
        raise ValueError("a sweep lists its values, as either a,b,c or range(START,STOP,STEP)")
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def _written_grid(composer: Composer, written: Mapping[str, Any]) -> Grid:
    axes = []
    for name, value in written.items():
        key = str(name).lstrip("+")
        if isinstance(value, str) and re.match(r"(range|glob)\(|((tag|int)\(.*)?interval\(", value):
            axes.append(parsed_axis(composer, f"{name}={value}"))
        elif value == []:
            raise InputError(f"a grid gives {key} no values; an empty list as a value is written [[]]")
        else:
            # The grid is resolved already, so what still looks like an interpolation is plain text.
            values = escape_interpolations(value if isinstance(value, list) else [value])
            axes.append(Axis(key, values, "++" if key != str(name) else ""))
    return _by_key(axes)


def _by_key(axes: list[Axis]) -> Grid:
    return {axis.key: axis for axis in axes}


def _cut(grids: list[Grid], typed: Axis) -> list[Grid]:
    """Keep only the agents (or environments) that were typed. A typed one that no grid names replaces each
    grid's own, and does not get the settings that the grid gives to those."""
    group = typed.key
    named = [value for grid in grids if group in grid for value in grid[group].values]
    new = [value for value in typed.values if value not in named]
    cut = []
    for grid in grids:
        if group not in grid:
            cut.append(grid | {group: typed})
            continue
        if kept := [value for value in typed.values if value in grid[group].values]:
            cut.append(grid | {group: replace(typed, values=kept)})
        if new:
            rest = {key: axis for key, axis in grid.items() if not key.startswith(f"{group}.")}
            cut.append(rest | {group: replace(typed, values=new)})
    return cut
