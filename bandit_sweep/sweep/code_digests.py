"""Digests of the code that plays a run, so that runs of different code are never pooled unawares."""

import ast
import functools
import hashlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from bandit_sweep.config.description import digest
from bandit_sweep.config.paths import PACKAGE
from bandit_sweep.errors import InputError

_BYSTANDERS = {"api", "commands", "sweep", "results", "report", "tracking"}  # they decide no round


def sources(settings: Mapping[str, Any]) -> dict[str, str]:
    """A digest of the package, and of each module of the user's that a `_target_` leads to."""
    found = {"bandit_sweep": package_digest()}
    for target in _targets(settings):
        found |= _user_modules(target)
    return found


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [name for name in new if old.get(name, new[name]) != new[name]]


@functools.cache
def package_digest() -> str:
    """Cached, as it stands for the code that this process has loaded."""
    files = {path.relative_to(PACKAGE): path for path in PACKAGE.rglob("*.py")}
    return digest(
        {str(name): _of_file(path) for name, path in files.items() if name.parts[0] not in _BYSTANDERS}
    )


def _of_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def _targets(node: Any) -> Iterator[str]:
    for key, value in node.items() if isinstance(node, Mapping) else enumerate(node):
        if isinstance(value, Mapping | list):
            yield from _targets(value)
        elif str(key).endswith("_target_") and not value.startswith("bandit_sweep."):
            yield value


@functools.cache
def _user_modules(target: str) -> dict[str, str]:
    """The target's module, and those that it imports from its own package or from outside any library.

    Hashing the module alone would miss a helper beside it, and `modulefinder` fails on namespace packages.
    """
    try:
        first = pkgutil.resolve_name(target).__module__
    except Exception as error:  # importing a user's module can raise anything
        raise InputError(f"_target_={target} cannot be imported: {error}") from error
    found: dict[str, str] = {}
    waiting = [first]
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if name in found or package in ("bandit_sweep", "torch"):
            continue
        if package != first.partition(".")[0] and _is_library(package):
            continue
        spec = _spec(name)
        if spec and spec.origin and spec.origin.endswith(".py"):
            found[name] = _of_file(Path(spec.origin))
            waiting += _imports(Path(spec.origin), spec.parent)
    return found


def _is_library(package: str) -> bool:
    spec = _spec(package)
    if spec is None or package in sys.stdlib_module_names:
        return True
    return "-packages" in str(spec.origin or spec.submodule_search_locations)


def _spec(name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(name)
    except Exception:  # not a module, but a name within one
        return None


def _imports(file: Path, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from [module, *(f"{module}.{alias.name}" for alias in node.names)]
