"""The config for a choice of config groups, before any setting is swept."""

import functools
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf

from bandit_sweep.config.defaults import DEFAULT_PRESETS, with_defaults
from bandit_sweep.config.keys import GROUPS, Config, flat, patched, unknown_key
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import Composer, one_line_errors, plain
from bandit_sweep.sweep.compose.grids import Axis, Grid
from bandit_sweep.sweep.compose.hydra_keys import refuse_differing


@dataclass(frozen=True)
class GroupConfig:
    choices: dict[str, str]  # of each of GROUPS
    config: Config  # unresolved, but for the preferences
    keys: set[str]
    composed: Callable[[], DictConfig]

    def applicable(self, keys: Iterable[str], where: str) -> list[str]:
        """Those of `keys` that this config has. Only a preset other than the default may lack one."""
        others = [group for group, name in DEFAULT_PRESETS.items() if self.choices[group] != name]
        for key in keys:
            if key not in self.keys and key.partition(".")[0] not in others:
                raise InputError(f"in {where}, {unknown_key(key, self.keys)}")
        return [key for key in keys if key in self.keys]


def choices_in(composer: Composer, axis: Axis) -> list[str]:
    """An override for each value, if Hydra has to compose it: a group's choice, or a preference."""
    if composer.options_of(axis.key):
        for name in axis.values:
            composer.check_choice(axis.key, name)
    elif axis.key.split(".")[1:2] != ["prefers"]:
        return []
    prefix = "" if axis.key in GROUPS else axis.prefix
    return [f"{prefix}{axis.key}={json.dumps(value)}" for value in axis.values]


def fixed_choices(composer: Composer, typed: Grid) -> tuple[str, ...]:
    """The groups for which the command line makes one choice."""
    keys = [key for key in sorted(typed) if composer.options_of(key) and len(typed[key].values) == 1]
    return tuple(choices_in(composer, typed[key])[0] for key in keys)


class GroupConfigs:
    def __init__(self, composer: Composer, shared: list[str], fixed: tuple[str, ...] = ()) -> None:
        """`fixed` are the choices with which the command's own config is composed."""
        self._composer, self._shared, self._fixed = composer, shared, fixed
        self._parts = functools.cache(self._parts_of)
        self.get = functools.cache(self._group_config)
        self._built_in = not composer.finds_users_files(shared)

    def _compose(self, overrides: tuple[str, ...]) -> DictConfig:
        """The command's own config is reused if `overrides` make the same choices."""
        of_command = self._composer.compose([*self._shared, *self._fixed])
        chosen = {f"{group}={json.dumps(of_command.hydra.runtime.choices.get(group))}" for group in GROUPS}
        if self._built_in and {*self._fixed} <= {*overrides} <= chosen:
            return of_command
        return self._composer.compose([*self._shared, *overrides])

    def _group_config(self, overrides: tuple[str, ...]) -> GroupConfig:
        choices, config = self._merged(overrides)
        if not self._built_in:
            config = config | {group: with_defaults(group, config[group]) for group in GROUPS}
        config = _with_preferences(config)
        base = GroupConfig(choices, config, set(dict(flat(config))), lambda: self._compose(overrides))
        for group in ("agent", "env"):
            preferred = [key for key, _ in flat(config[group].get("prefers") or {})]
            base.applicable(preferred, f"the `prefers:` of {group}={choices[group]}")
        return base

    def _merged(self, overrides: tuple[str, ...]) -> tuple[dict[str, str], Config]:
        """Composing takes a tenth of a second, so agents and environments are composed apart and paired
        here. That is sound for the built-in files, of which none reaches outside its own group."""
        of_env = tuple(text for text in overrides if text.startswith(("env=", "env.", "+env.", "++env.")))
        rest = tuple(text for text in overrides if text not in of_env)
        if overrides == self._fixed or not (self._built_in and of_env and rest):
            return self._parts(overrides)
        (choices, config), (env_choices, env_config) = self._parts(rest), self._parts(of_env)
        return choices | {"env": env_choices["env"]}, config | {"env": env_config["env"]}

    def _parts_of(self, overrides: tuple[str, ...]) -> tuple[dict[str, str], Config]:
        composed = self._compose(overrides)
        if not self._built_in:
            refuse_differing(composed, self._compose(self._fixed), overrides)
        whole: Any = OmegaConf.to_container(composed)
        config = {key: value for key, value in whole.items() if key not in ("hydra", "grids")}
        for key in (*GROUPS, "seed", "rounds", "tune"):
            if key not in config or (key in GROUPS and not isinstance(config[key], dict)):
                raise InputError(f"{key} is missing, and every run needs it")
        return {group: str(composed.hydra.runtime.choices.get(group)) for group in GROUPS}, config


def _with_preferences(config: Config) -> Config:
    """Resolves each `${preferred:...}`. None depends on a swept setting, so once is enough."""
    with one_line_errors():
        root = OmegaConf.create(config)
        for key, value in flat(config):
            if isinstance(value, str) and value.startswith("${preferred:"):
                preferred = OmegaConf.select(root, key)
                config = patched(
                    config, key, plain(preferred) if OmegaConf.is_config(preferred) else preferred
                )
    return config
