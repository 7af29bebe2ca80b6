"""Hydra composes the YAML. This is the one place that asks it to, and words its errors as one line."""

import functools
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import hydra
import yaml
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from bandit_sweep.config import preferences
from bandit_sweep.config.keys import flat, unknown_key
from bandit_sweep.config.paths import CONF, LAUNCH, PRIMARY
from bandit_sweep.core.messages import choices, warn
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.ranges import corrected_sort
from bandit_sweep.sweep.options import OPTION_KEYS

# Hydra 1.3 behaves like 1.1 without this argument, and 1.4 warns about it.
_VERSION_BASE: dict[str, Any] = {"version_base": "1.3"} if hydra.__version__.startswith("1.3.") else {}


ConfigStore.instance().store(PRIMARY, OmegaConf.load(CONF / "config.yaml"))


class _SearchPath(SearchPathPlugin):
    """Hydra takes the first file of a name on its search path, so users' folders come before ours."""

    config_dirs: ClassVar[Sequence[Path]] = ()

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in self.config_dirs:
            search_path.prepend("--config-dir", f"file://{folder}", SearchPathQuery(provider="main"))
        search_path.append("bandit_sweep", f"file://{LAUNCH}")


@dataclass
class _SlurmSettings(SlurmQueueConf):
    """Hydra's submitit_slurm with one more key, on which slurm_cpu and slurm_gpu build."""

    cpu_jobs: dict[str, Any] = field(default_factory=dict)


ConfigStore.instance().store("_slurm", _SlurmSettings, "hydra/launcher")


def _search(config_dirs: Sequence[Path]) -> None:
    preferences.register()
    _SearchPath.config_dirs = config_dirs
    Plugins.instance().register(_SearchPath)


def hand_to_hydra(arguments: list[str], config_dirs: Sequence[Path]) -> None:
    """Hydra's options that show something and run nothing, such as `--cfg job`."""
    sys.argv[1:] = arguments
    _search(config_dirs)
    hydra.main(config_path=str(CONF), config_name=PRIMARY, **_VERSION_BASE)(lambda config: None)()


@contextmanager
def composing(config_dirs: Sequence[Path]) -> Iterator["Composer"]:
    _search(config_dirs)
    with hydra.initialize_config_dir(str(CONF), job_name="bandit_sweep", **_VERSION_BASE):
        yield Composer(config_dirs)


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else ""
        text = re.sub(
            r"Config search path:.*|\n\s+(object|reference)_type=.*", "", f"{error}\n{cause}", flags=re.S
        )
        raise InputError(" ".join(text.split())) from None


def plain(node: Any) -> Any:
    """A config as dicts and lists, with its interpolations resolved."""
    with one_line_errors():
        return OmegaConf.to_container(node, resolve=True)


def refer_to(config: DictConfig) -> None:
    """From now on, `${hydra:...}` reads this composed config."""
    HydraConfig.instance().set_config(config)


class Composer:
    def __init__(self, config_dirs: Sequence[Path]) -> None:
        self.config_dirs = config_dirs
        self.loader = GlobalHydra.instance().config_loader()
        self._parser = OverridesParser.create(config_loader=self.loader)
        functions = self._parser.functions.functions
        functions["sort"] = corrected_sort(functions["sort"])
        self._options: dict[str, list[str]] = {}
        self._composed = functools.cache(self._compose)

    def parse(self, text: str) -> Override:
        try:
            return self._parser.parse_overrides([text])[0]
        except HydraException as error:
            if refusal := re.search(r"while evaluating .*", str(error)):  # from a function, such as sort
                raise InputError(f"{text} cannot be read: {refusal[0]}") from None
            key = text.partition("=")[0]
            example = "['a (b)','c']" if text.startswith(f"{key}=[") else "'a (b)'"
            raise InputError(
                f"{text} cannot be read ({str(error).splitlines()[0]}): "
                f'quote a value that has special characters twice, as "{key}={example}"'
            ) from None

    def finds_users_files(self, overrides: Sequence[str]) -> bool:
        return bool(self.config_dirs) or any("searchpath" in text for text in overrides)

    def options_of(self, group: str) -> list[str]:
        """Empty if `group` is not a config group."""
        if group not in self._options:
            self._options[group] = [] if "." in group else self.loader.get_group_options(group)
        return self._options[group]

    def check_choice(self, group: str, name: Any) -> None:
        allowed = self.options_of(group)
        if name not in allowed:
            shown = [option for option in allowed if not option.startswith("_")]
            raise InputError(
                f"{group}={name}: no such {group.split('/')[-1]}; {choices(str(name), shown)} "
                "(--config-dir DIR adds your own)"
            )

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """The whole config, with its `hydra` node. It is shared between callers, so change only a copy."""
        return self._composed(tuple(overrides))

    def _compose(self, overrides: tuple[str, ...]) -> DictConfig:
        with one_line_errors():
            try:
                config = hydra.compose(PRIMARY, list(overrides), return_hydra_config=True)
            except RecursionError:
                advice = "a file with a built-in one's name replaces it, and needs another name to extend it"
                raise InputError(f"a config file includes itself through its `defaults:`; {advice}") from None
            except HydraException as error:
                cause = error.__cause__
                absent = cause.full_key if isinstance(cause, ConfigAttributeError | ConfigKeyError) else None
                for text in overrides:
                    if absent and f"{text.partition('=')[0]}.".startswith(f"{absent}."):
                        rest: Any = OmegaConf.to_container(self.compose([o for o in overrides if o != text]))
                        raise unknown_key(text, {key for key, _ in flat(rest)}) from None
                raise
        runtime = config.hydra.runtime
        search_path = [Path(source.path) for source in runtime.config_sources if source.schema == "file"]
        for group, name in runtime.choices.items():
            _check_same_names(f"{group}/{name}.yaml", search_path)
        return config


def _check_same_names(file: str, search_path: Sequence[Path]) -> None:
    """Hydra says nothing of the files that it passes over."""
    found = [
        path for root in dict.fromkeys(map(Path.resolve, search_path)) if (path := root / file).is_file()
    ]
    for other in found[1:]:
        if other not in (CONF.resolve() / file, LAUNCH.resolve() / file):
            raise InputError(f"{other} would be ignored, as {found[0]} has the same name: rename it")
        warn(f"{found[0]} is used in place of the built-in {file}")


def options_in(config: DictConfig) -> dict[str, Any]:
    options: dict[str, Any] = plain(OmegaConf.masked_copy(config, list(OPTION_KEYS)))
    return options


def launcher_in(config: DictConfig) -> dict[str, Any]:
    node: dict[str, Any] = plain(config.hydra.launcher)
    written: Any = OmegaConf.to_container(config.hydra.launcher)
    if written.get("submitit_folder") == SlurmQueueConf.submitit_folder:
        del node["submitit_folder"]  # by default, logs lie beside their plan
    elif "submitit_folder" in node:
        node["submitit_folder"] = str(Path(node["submitit_folder"]).expanduser().absolute())
    return node


def make_importable(config_dirs: list[Path]) -> list[str]:
    """A `_target_` may name a module in the current directory, or in a folder given as --config-dir."""
    folders = [str(folder) for folder in dict.fromkeys([Path.cwd(), *config_dirs])]
    sys.path += [folder for folder in folders if folder not in sys.path]
    return folders
