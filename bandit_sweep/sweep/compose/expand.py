"""Expands grids into resolved configs.

Hydra composes only the choices of config groups. Settings are then patched into plain dicts, which is
far quicker, and lets a key be skipped for the agents that lack it.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf

from bandit_sweep.config.checks import checked_seeds, run_config
from bandit_sweep.config.keys import CONDITION_KEYS, GROUPS, Config, flat, patched, unknown_key
from bandit_sweep.data import pmlb
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import Composer, one_line_errors, plain, refer_to
from bandit_sweep.sweep.compose.grids import Axis, CommandLine, Grid, read_grids
from bandit_sweep.sweep.compose.group_configs import GroupConfig, GroupConfigs, choices_in, fixed_choices
from bandit_sweep.sweep.compose.ranges import MAX_RUNS
from bandit_sweep.sweep.compose.tuning import Tuning, checked_trials, grid_of, search_of


@dataclass(frozen=True)
class Variant:
    """One resolved config, and the seeds to play it with."""

    choices: dict[str, str]  # of each of GROUPS
    config: Config  # GROUPS and `rounds`
    seeds: list[int]
    searched: list[Axis]  # what `tune=true` chose its values from

    @property
    def tuned(self) -> list[str]:
        return [axis.key for axis in self.searched]


def variants_of(composer: Composer, config: DictConfig, line: CommandLine) -> list[Variant]:
    return Expander(composer, line).expand(read_grids(composer, config, line.axes), line.axes)


@contextmanager
def naming_ranges(variants: list[Variant]) -> Iterator[None]:
    """If a value that was drawn from a range is refused, name the range: the user never typed the value."""
    try:
        yield
    except InputError as error:
        key, _, value = str(error).partition(":")[0].partition("=")
        for variant in variants:
            for axis in variant.searched:
                if axis.key == key and axis.is_range and str(dict(flat(variant.config)).get(key)) == value:
                    advice = "Keep a range to what its setting takes; whole numbers need int(interval(A,B))"
                    raise InputError(f"{error}. It was drawn from {axis}. {advice}") from None
        raise


class Expander:
    def __init__(self, composer: Composer, line: CommandLine) -> None:
        self._composer = composer
        self._group_configs = GroupConfigs(composer, line.shared, fixed_choices(composer, line.axes))
        self._runs = 0
        self._met: dict[str, bool | None] = {}  # whether each request took effect, by its error message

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
                found = self._variants(base, [a for a in settings if a.prefix or a.key in base.keys])
                variants += (
                    filter(_can_play, found) if "agent" in grid and grid["agent"].is_pattern else found
                )
        _require([axis for axis in typed.values() if not choices_in(self._composer, axis)], known)
        if unmet := [complaint for complaint, met in self._met.items() if not met]:
            raise InputError(unmet[0])
        return variants

    def _variants(self, base: GroupConfig, axes: list[Axis]) -> Iterator[Variant]:
        by_key = {axis.key: axis for axis in axes}
        if base.config["env"].get("_target_") == pmlb.TARGET:
            names = by_key.get("env.name", Axis("env.name", [base.config["env"].get("name")])).values
            by_key["env.name"] = Axis("env.name", pmlb.tables_of(names))
        seeds = checked_seeds(by_key.pop("seed", Axis("seed", [base.config["seed"]])).values)
        trials = checked_trials(by_key.pop("trials", Axis("trials", [base.config.get("trials")])))
        tunes = by_key.pop("tune", Axis("tune", [base.config["tune"]])).values
        swept = [axis for axis in by_key.values() if not axis.is_range]
        for tune in tunes:
            tuning = self._tuning(base, by_key, tune, trials)
            self._runs += len(seeds) * tuning.size * math.prod(len(axis.values) for axis in swept)
            if self._runs > MAX_RUNS:
                raise InputError(f"this sweep has over {MAX_RUNS:,} runs, the most that one command takes")
            for trial, *values in itertools.product(tuning.settings(), *(axis.values for axis in swept)):
                config = base.config
                for key, value in [*trial.items(), *zip((axis.key for axis in swept), values, strict=True)]:
                    config = patched(config, key, value)
                for resolved, its_seeds in _resolved(base, config, seeds):
                    yield Variant(base.choices, run_config(resolved), its_seeds, tuning.axes)

    def _tuning(self, base: GroupConfig, given: Grid, tune: Any, trials: int | None) -> Tuning:
        if not isinstance(tune, bool):
            raise InputError(f"tune={tune}: should be true or false")
        # An experiment may tune some agents and not others, so a request need only apply once.
        requests = {
            f"{a}: a range needs tune=true and trials=N": trials for a in given.values() if a.is_range
        }
        if trials:
            requests[f"trials={trials}: add tune=true"] = trials
        for complaint, possible in requests.items():
            self._met[complaint] = self._met.get(complaint) or bool(tune and possible)
        if not tune:
            return Tuning([])
        return search_of(self._composer, base, given, trials) if trials else grid_of(base, given)


def _can_play(variant: Variant) -> bool:
    """A pattern of agents passes over `proposed` where no column proposes arms."""
    return variant.choices["agent"] != "proposed" or variant.config["env"].get("proposed") is not None


def _require(axes: list[Axis], keys: set[str]) -> None:
    for axis in axes:
        if not axis.prefix and axis.key not in keys:
            raise unknown_key(str(axis), keys)


def _resolved(base: GroupConfig, config: Config, seeds: list[int]) -> Iterator[tuple[Config, list[int]]]:
    text = repr([config.get(key) for key in (*GROUPS, "rounds", *CONDITION_KEYS)])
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
