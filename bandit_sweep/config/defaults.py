"""A setting that a user's YAML file lacks takes the value that the built-in file of its class gives."""

import dataclasses
import functools
import re
from typing import Any

from bandit_sweep.config.imports import resolved
from bandit_sweep.config.keys import Config, names_built_in, settings_in
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.spending import NO_COSTS
from bandit_sweep.custom.signatures import takes

DEFAULT_PRESETS = {"model": "mlp", "update": "adam"}  # what `grid:` and `prefers:` are written for
_PUBLIC_BASE = "bandit_sweep.custom.environment"  # the module of `bandit_sweep.Environment`


def with_defaults(group: str, node: Config) -> Config:
    """One group's config, with the settings and `prefers:` that it lacks. Some hold `${preferred:...}`."""
    target = node.get("_target_")
    defaults = next(filter(None, (_defaults_of(group, name) for name in built_in_classes(target))), {})
    if group == "env" and any(
        base.__module__ == _PUBLIC_BASE for base in getattr(_imported(target), "__mro__", ())
    ):
        defaults = {name: value for name, value in NO_COSTS.items() if not takes(_imported(target), name)}
    declared = _declared_defaults(_imported(target)) if defaults else ()
    return node | {name: value for name, value in defaults.items() if name not in {*node, *declared}}


def built_in_classes(target: Any, may_import: bool = True) -> list[str]:
    """The name of the built-in class that a `_target_` names, or of those from which a user's derives."""
    if names_built_in(target):
        return [re.split("[.:]", target)[-1]]
    bases = getattr(_imported(target), "__mro__", ()) if may_import else ()
    return [base.__name__ for base in bases if names_built_in(base.__module__)]


@functools.cache
def _defaults_of(group: str, class_name: str) -> Config:
    """Where several files have the class: the default preset's settings, or else those that all agree on."""
    from omegaconf import OmegaConf  # late, as `status` imports this file

    names_it = re.compile(rf"^_target_: .*\.{class_name}$", re.MULTILINE)
    files = [
        path for path in sorted((CONF / group).glob("*.yaml")) if names_it.search(path.read_text("utf-8"))
    ]
    files = [path for path in files if path.stem == DEFAULT_PRESETS.get(group)] or files
    nodes: list[Any] = [OmegaConf.to_container(OmegaConf.load(path)) for path in files]
    first = settings_in(nodes[0]) | {"prefers": nodes[0].get("prefers")} if nodes else {}
    return {name: value for name, value in first.items() if all((name, value) in n.items() for n in nodes)}


def _declared_defaults(kind: Any) -> list[str]:
    """The fields to which a user's subclass gives defaults of its own."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return [f.name for f in fields if (f.default, f.default_factory) != (dataclasses.MISSING,) * 2]


def _imported(target: Any) -> Any:
    """A user's class. None for the name of a built-in one, as importing that would load torch."""
    if not isinstance(target, str):
        return target
    try:
        return None if names_built_in(target) else resolved(target)
    except Exception:  # importing a user's module can raise anything, and building it will report that
        return None
