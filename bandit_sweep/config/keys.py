"""Dotted keys in configs that are plain dicts."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from bandit_sweep.core.messages import choices
from bandit_sweep.errors import InputError

Config = dict[str, Any]

GROUPS = ("agent", "env", "model", "update")
AGENT_GROUPS = ("agent.", "model.", "update.")  # the prefixes of the keys that define an agent
NETWORK_GROUPS = {"model": "model", "update": "training"}  # and the agent's field for each
CONDITION_KEYS = ("feedback", "drift", "diagnostics")  # at the top of a config; see `core/conditions.py`
NOT_SETTINGS = ("_target_", "grid", "prefers", "space")  # keys of a YAML file that its class never sees


def names_built_in(target: Any) -> bool:
    """Whether a `_target_`, or a module's name, lies within this package."""
    return isinstance(target, str) and target.startswith("bandit_sweep.")


def settings_in(node: Mapping[str, Any]) -> Config:
    """What a group's class is given. A `space` without dotted keys is a setting of a user's class."""
    space = node.get("space", {})
    searched = isinstance(space, dict) and all("." in str(key) for key in space)
    hidden = [name for name in NOT_SETTINGS if name != "space" or searched]
    return {name: value for name, value in node.items() if name not in hidden}


def flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key with its value, those of the inner mappings too."""
    for name, value in config.items():
        yield f"{prefix}{name}", value
        if isinstance(value, dict):
            yield from flat(value, f"{prefix}{name}.")


def patched(config: Config, key: str, value: Any) -> Config:
    """A copy with the dotted key set. As in Hydra, a mapping is merged into a mapping."""
    name, _, rest = key.partition(".")
    old = config.get(name)
    if rest:
        value = patched(old if isinstance(old, dict) else {}, rest, value)
    elif isinstance(old, dict) and isinstance(value, dict):
        value = old | value
    return config | {name: value}


def nested(settings: Mapping[str, Any]) -> Config:
    """The config that has these dotted keys."""
    return functools.reduce(lambda config, item: patched(config, *item), settings.items(), {})


def unknown_key(override: str, known: set[str]) -> InputError:
    """Offers the keys that stand beside the one given, or beside its nearest parent that exists."""
    key = parent = override.partition("=")[0]
    while parent := parent.rpartition(".")[0]:
        if parent in known:
            break
    beside = {name for name in known if name.rpartition(".")[0] == parent}
    if not parent:  # `width` for `model.width`
        beside = {name for name in known if name.partition(".")[2] == key} or beside
    shown = [name for name in beside if name.rpartition(".")[2] not in NOT_SETTINGS]
    return InputError(f"{override}: no such key; {choices(key, shown)}")


def escape_interpolations(value: Any) -> Any:
    """Keeps OmegaConf from reading a user's text as an interpolation, also inside lists and mappings."""
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
