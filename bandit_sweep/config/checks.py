"""What can be checked of a resolved config before torch is loaded."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from bandit_sweep.config.keys import GROUPS, Config, flat, settings_in
from bandit_sweep.errors import InputError

_MAX_SEED = 2**63 - 1


def checked_seeds(seeds: Iterable[Any]) -> list[int]:
    seeds = list(seeds)
    for seed in seeds or [seeds]:
        if not (_is_whole(seed) and 0 <= seed <= _MAX_SEED):
            raise InputError(f"seed={seed}: should be a whole number from 0, or several, such as range(10)")
    return [*map(int, seeds)]


def run_config(config: Config) -> Config:
    """The part of a resolved config that a run is built from: the groups' settings, and `rounds`."""
    rounds = config["rounds"]
    if _is_whole(rounds) or (isinstance(rounds, float) and rounds.is_integer()):  # 1e4
        rounds = int(rounds)
    if rounds is not None and (type(rounds) is not int or rounds < 1):
        raise InputError(f"rounds={rounds}: should be a whole number from 1, or null for the whole horizon")
    groups = {
        g: {k: v for k, v in config[g].items() if k == "_target_"} | settings_in(config[g]) for g in GROUPS
    }
    for key, value in flat(groups):
        if isinstance(value, str) and value == "???":
            raise InputError(f"{key} is required: add {key}=...")
    return groups | {"rounds": rounds}


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
