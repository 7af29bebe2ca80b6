"""The config of a whole command, from which its folder, launcher and options are read."""

import copy
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from bandit_sweep.config.keys import flat
from bandit_sweep.core.messages import warn
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import Composer, one_line_errors, refer_to
from bandit_sweep.sweep.compose.grids import CommandLine
from bandit_sweep.sweep.compose.group_configs import choices_in, fixed_choices
from bandit_sweep.sweep.compose.hydra_keys import refuse_unhonoured


def command_config(composer: Composer, line: CommandLine) -> DictConfig:
    """As in Hydra, it has every override of one value, and a key that is swept has its default."""
    composed = composer.compose([*line.shared, *fixed_choices(composer, line.axes)])
    refuse_unhonoured(composed)
    config = copy.deepcopy(composed)
    whole: Any = OmegaConf.to_container(config)
    parents = {"", *(key for key, value in flat(whole) if isinstance(value, dict))}
    with one_line_errors():
        for key, axis in line.axes.items():
            single = len(axis.values) == 1 and not axis.is_range
            if single and key.rpartition(".")[0] in parents and not choices_in(composer, axis):
                OmegaConf.update(config, key, axis.values[0], force_add=True)
    _record_overrides(composer, config, line.typed)
    refer_to(config)
    return config


def is_multirun(config: DictConfig, line: CommandLine, flag: bool) -> bool:
    """`flag` is -m, which wins over `hydra.mode`, as in Hydra. Without either, a sweep is refused."""
    with one_line_errors():
        mode = config.hydra.mode
    if flag and mode is RunMode.RUN:
        warn("hydra.mode=RUN gives way to -m")
    if flag or mode is RunMode.MULTIRUN:
        return True
    for key, text in line.sweeps.items():
        as_list = f", or if they are one list, write {key}=[a,b]" if key.startswith("env.") else ""
        raise InputError(f"{text}: add -m to sweep over these values{as_list}")
    return False


def _record_overrides(composer: Composer, config: DictConfig, typed: list[str]) -> None:
    """Fills `hydra.overrides`. Hydra was given only some, as it refuses a key that one agent lacks."""
    overrides = [override for override in map(composer.parse, typed) if not override.is_hydra_override()]
    config.hydra.overrides.task = [override.input_line for override in overrides]
    job: Any = OmegaConf.to_container(config.hydra.job)
    if "hydra_override_dirname" not in job["override_dirname"]:  # Hydra 1.4 derives it from the line above
        style = config.hydra.job.config.override_dirname
        named = sorted(str(o.input_line) for o in overrides if o.key_or_group not in style.exclude_keys)
        config.hydra.job.override_dirname = style.item_sep.join(named).replace("=", style.kv_sep)
