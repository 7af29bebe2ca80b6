"""Expands grids into resolved configs.

Hydra composes only the choices of config groups. Settings are then patched into plain dicts, which is
far quicker, and lets a key be skipped for the agents that lack it.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from omegaconf import DictConfig, OmegaConf

from bandit_sweep.config.checks import checked_seeds, run_config
from bandit_sweep.config.keys import GROUPS, Config, flat, patched, unknown_key
from bandit_sweep.data import pmlb
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import Composer, one_line_errors, plain, refer_to
from bandit_sweep.sweep.compose.grids import Axis, CommandLine, Grid, read_grids
from bandit_sweep.sweep.compose.group_configs import GroupConfig, GroupConfigs, choices_in, fixed_choices
from bandit_sweep.sweep.compose.ranges import MAX_RUNS


@dataclass(frozen=True)
class Variant:
    """One resolved config, and the seeds to play it with."""

    choices: dict[str, str]  # of each of GROUPS
    config: Config  # GROUPS and `rounds`
    seeds: list[int]
    tuned: list[str]


def variants_of(composer: Composer, config: DictConfig, line: CommandLine) -> list[Variant]:
    return Expander(composer, line).expand(read_grids(composer, config, line.axes), line.axes)


class Expander:
    def __init__(self, composer: Composer, line: CommandLine) -> None:
        self._composer = composer
        self._group_configs = GroupConfigs(composer, line.shared, fixed_choices(composer, line.axes))
        self._runs = 0

    def expand(self, grids: list[Grid], typed: Grid) -> list[Variant]:
        """A key that was typed must apply somewhere in the sweep, and a grid's own key in that grid."""
        variants: list[Variant] = []
        known: set[str] = set()
        for grid in grids:
            choices = {key: choices_in(self._composer, grid[key]) for key in sorted(grid)}
            settings = [axis for axis in grid.values() if not choices[axis.key]]
            bases = [*map(self._group_configs.get, itertools.product(*filter(None, choices.values())))]
            keys = set().union(*(base.keys for base in bases))
            known |= keys
            _require([axis for axis in settings if axis.key not in typed and not axis.optional], keys)
            for base in bases:
                variants += self._variants(base, [a for a in settings if a.prefix or a.key in base.keys])
        _require([axis for axis in typed.values() if not choices_in(self._composer, axis)], known)
        return variants

    def _variants(self, base: GroupConfig, axes: list[Axis]) -> Iterator[Variant]:
        by_key = {axis.key: axis for axis in axes}
        if base.config["env"].get("_target_") == pmlb.TARGET:
            names = by_key.get("env.name", Axis("env.name", [base.config["env"].get("name")])).values
            by_key["env.name"] = Axis("env.name", pmlb.tables_of(names))
        seeds = checked_seeds(by_key.pop("seed", Axis("seed", [base.config["seed"]])).values)
        for tune in by_key.pop("tune", Axis("tune", [base.config["tune"]])).values:
            if not isinstance(tune, bool):
                raise InputError(f"tune={tune}: should be true or false")
            tuning = [axis for axis in _tuning_axes(base) if axis.key not in by_key] if tune else []
            swept, tuned = [*tuning, *by_key.values()], [axis.key for axis in tuning]
            self._runs += len(seeds) * math.prod(len(axis.values) for axis in swept)
            if self._runs > MAX_RUNS:
                raise InputError(f"this sweep has over {MAX_RUNS:,} runs, the most that one command takes")
            for values in itertools.product(*(axis.values for axis in swept)):
                config = base.config
                for axis, value in zip(swept, values, strict=True):
                    config = patched(config, axis.key, value)
                for resolved, its_seeds in _resolved(base, config, seeds):
                    yield Variant(base.choices, run_config(resolved), its_seeds, tuned)


def _require(axes: list[Axis], keys: set[str]) -> None:
    for axis in axes:
        if not axis.prefix and axis.key not in keys:
            raise unknown_key(str(axis), keys)


def _tuning_axes(base: GroupConfig) -> list[Axis]:
    where = f"the `grid:` of agent={base.choices['agent']}"
    grid = base.config["agent"].get("grid") or {}
    if not isinstance(grid, dict) or not all(isinstance(values, list) and values for values in grid.values()):
        raise InputError(f"{where} should map dotted keys to lists, as in `agent.alpha: [0.1, 1]`")
    return [Axis(key, grid[key]) for key in base.applicable(grid, where)]


def _resolved(base: GroupConfig, config: Config, seeds: list[int]) -> Iterator[tuple[Config, list[int]]]:
    text = repr([config[key] for key in (*GROUPS, "rounds")])
    if "${" not in text:
        yield config, seeds
        return
    if "${hydra:" in text:
        refer_to(base.composed())
    follows_seed = any(
        "${" in value and "seed" in value for _, value in flat(config) if isinstance(value, str)
    )
    for group in [[seed] for seed in seeds] if follows_seed else [seeds]:
        with one_line_errors():
            yield plain(OmegaConf.create(config | {"seed": group[0]})), group
