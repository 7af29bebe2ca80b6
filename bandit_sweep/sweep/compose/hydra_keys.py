"""Hydra's own keys. Runs are not Hydra jobs, so a key that only shapes those is refused, by name."""

import functools
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

import yaml
from omegaconf import MISSING, DictConfig, OmegaConf

from bandit_sweep.config.keys import flat
from bandit_sweep.errors import InputError

# These may have any value. Each launcher checks its own keys.
_HONOURED = {"mode", "searchpath", "run.dir", "sweep.dir", "launcher", "sweeper.params"}
_HONOURED |= {"job.name", "job.config"}
# Hydra writes these as it composes.
_RECORDS = (
    "overrides",
    "job.config_name",
    "job.override_dirname",
    *(f"runtime.{name}" for name in ("version", "version_base", "cwd", "config_sources", "choices")),
)
_NOTHING: list[Any] = [None, False, "", [], {}, MISSING]  # a key with one of these values asks for nothing
_AS_WE_DO: dict[str, Any] = {  # values that ask for what happens anyway
    "sweep.subdir": ".",
    "sweeper._target_": "hydra._internal.core_plugins.basic_sweeper.BasicSweeper",
}
_SILENCE = {"version": 1, "root.level": "ERROR", "disable_existing_loggers": True}  # `none` and `disabled`
_AS_WE_DO |= {f"{log}_logging.{key}": value for log in ("hydra", "job") for key, value in _SILENCE.items()}

_NO_LOGS = "nothing is logged: `status` shows progress and failures"
_REASONS = {
    "sweep.subdir": "each run's folder is runs/NAME",
    "output_subdir": "each run's config is in its run.json",
    "sweeper.max_batch_size": "max_jobs and the launcher limit the jobs",
    "sweeper": "sweeps are lists, grids or tune=true",
    "hydra_logging": _NO_LOGS,
    "job_logging": _NO_LOGS,
    "verbose": _NO_LOGS,
    "help": "--help has a text of its own",
    "hydra_help": "--hydra-help has a text of its own",
}


def refuse_typed_record(key: str) -> None:
    """Checked before composing, which would overwrite the typed value."""
    if _within(key.removeprefix("hydra."), _RECORDS) and key.startswith("hydra."):
        raise InputError(f"{key} cannot be set, as Hydra fills it in: leave it out")


def refuse_unhonoured(config: DictConfig) -> None:
    for key, value in _written(config):
        harmless = [*_NOTHING, _AS_WE_DO.get(key), _stock_help().get(key)]
        if _within(key, _HONOURED) or repr(value) in map(repr, harmless):  # by repr, as 0 == False
            continue
        group = f"hydra/{key.partition('.')[0]}"
        choice = config.hydra.runtime.choices.get(group)
        named = f"hydra.{key}" if choice in (None, "none", "basic") else f"hydra.{key} ({group}={choice})"
        reason = next((r for k, r in _REASONS.items() if _within(key, (k,))), "runs are not Hydra jobs")
        raise InputError(f"{named} is not supported, as {reason}; leave it out")


def refuse_differing(config: DictConfig, of_command: DictConfig, choices: tuple[str, ...]) -> None:
    """A file with `@package _global_` can set Hydra's keys for just some of a sweep's runs."""
    ours, theirs = dict(_written(of_command)), dict(_written(config))
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            raise InputError(
                f"hydra.{key} holds for the whole sweep, yet changes with {' '.join(choices)}: "
                "set it on the command line or in an experiment"
            )


def _written(config: DictConfig) -> Iterator[tuple[str, Any]]:
    """The unresolved value of each key that a user can set."""
    node: Any = OmegaConf.to_container(config.hydra)
    for key, value in flat(node):
        if not (isinstance(value, dict) and value) and not _within(key, _RECORDS):
            yield key, value


def _within(key: str, parents: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{parent}.") for parent in parents)


@functools.cache
def _stock_help() -> dict[str, Any]:
    stock = files("hydra") / "conf" / "hydra"
    texts = {group: (stock / group / "default.yaml").read_text() for group in ("help", "hydra_help")}
    return dict(flat({group: yaml.safe_load(text) for group, text in texts.items()}))
