"""What can be checked of a resolved config before torch is loaded."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from bandit_sweep.config.keys import CONDITION_KEYS, GROUPS, Config, flat, nested, settings_in
from bandit_sweep.core.conditions import USUAL
from bandit_sweep.core.messages import choices
from bandit_sweep.errors import InputError

_LARGEST = 2**63 - 1


def checked_seeds(seeds: Iterable[Any]) -> list[int]:
    seeds = list(seeds)
    for seed in seeds or [seeds]:
        if not (_is_whole(seed) and 0 <= seed <= _LARGEST):
            raise InputError(f"seed={seed}: should be a whole number from 0, or several, such as range(10)")
    return [*map(int, seeds)]


def run_config(config: Config) -> Config:
    """What a run is built from: the groups' settings, `rounds` and the conditions of a resolved config."""
    rounds = _as_whole(config["rounds"])
    if rounds is not None and (type(rounds) is not int or rounds < 1):
        raise InputError(f"rounds={rounds}: should be a whole number from 1, or null for the whole horizon")
    groups = {
        g: {k: v for k, v in config[g].items() if k == "_target_"} | settings_in(config[g]) for g in GROUPS
    }
    for key, value in flat(groups):
        if isinstance(value, str) and value == "???":
            none = ", or 'env.features=[]' for none but those that other keys name" * (key == "env.features")
            raise InputError(f"{key} is required: add {key}=...{none}")
    return groups | {"rounds": rounds} | nested(_checked_conditions(config))


def _checked_conditions(config: Config) -> dict[str, Any]:
    """By dotted key. One that the config lacks has its usual value."""
    conditions = USUAL.settings()
    for key, value in flat({key: config[key] for key in CONDITION_KEYS if key in config}):
        if key not in conditions:
            if key in CONDITION_KEYS and isinstance(value, dict):
                continue
            raise InputError(f"{key}={value}: no such key; {choices(key, conditions)}")
        if key == "diagnostics":
            if not isinstance(value, bool):
                raise InputError(f"{key}={value}: should be true or false")
        elif (key, value) != ("drift.every", None):
            least = 0 if key == "feedback.delay" else 1
            value = _as_whole(value)
            if type(value) is not int or not least <= value <= _LARGEST:
                raise InputError(f"{key}={value}: should be a whole number from {least}")
        conditions[key] = value
    return conditions


def _as_whole(value: Any) -> Any:
    """An int, if it is one in any form, such as 1e4."""
    return int(value) if _is_whole(value) or (isinstance(value, float) and value.is_integer()) else value


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
