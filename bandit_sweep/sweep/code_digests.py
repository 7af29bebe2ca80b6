"""Digests of the code that plays a run, so that runs of different code are never pooled unnoticed."""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bandit_sweep.config.description import digest
from bandit_sweep.config.imports import resolved
from bandit_sweep.config.keys import names_built_in
from bandit_sweep.config.paths import PACKAGE
from bandit_sweep.errors import InputError

# The subpackages that cannot change a run's rounds.
_NOT_PLAYING = {"api", "commands", "policies", "sweep", "results", "report", "tracking"}


def sources(settings: Mapping[str, Any]) -> dict[str, str]:
    """A digest of this package, and of each module or package of the user's that a `_target_` leads to."""
    own = {name: digest for target in _targets(settings) for name, digest in _user_code(target).items()}
    return {"bandit_sweep": _package_digest()} | own


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [name for name in new if old.get(name, new[name]) != new[name]]


@functools.cache  # so that it describes the code that this process loaded, even after an edit
def _package_digest() -> str:
    return _of_files(
        [f for f in PACKAGE.rglob("*.py") if f.relative_to(PACKAGE).parts[0] not in _NOT_PLAYING]
    )


def _of_files(files: list[Path]) -> str:
    return digest([hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(files)])


def _targets(node: Any) -> Iterator[str]:
    for key, value in node.items() if isinstance(node, Mapping) else enumerate(node):
        if isinstance(value, Mapping | list):
            yield from _targets(value)
        elif str(key).endswith("_target_") and not names_built_in(value):
            yield value


@functools.cache
def _user_code(target: str) -> dict[str, str]:
    """The target's module or package, and those that it imports from outside any library.

    Hashing the first alone would miss a helper beside it, and `modulefinder` fails on namespace packages.
    """
    try:
        first = resolved(target).__module__.partition(".")[0]
    except Exception as error:  # importing a user's module can raise anything
        raise InputError(f"_target_={target} cannot be imported: {error}") from error
    found: dict[str, str] = {}
    waiting = {first}
    while waiting := waiting - {*found, *sys.stdlib_module_names, "__main__", "bandit_sweep", "torch"}:
        spec = importlib.util.find_spec(name := waiting.pop())
        homes = [*map(Path, spec.submodule_search_locations or [str(spec.origin)])] if spec else []
        if homes and (name == first or "-packages" not in str(homes)):
            files = [f for home in homes for f in (home, *home.rglob("*.py")) if f.suffix == ".py"]
            found[name] = _of_files(files)
            waiting |= {module.partition(".")[0] for file in files for module in _imports(file)}
    return found


def _imports(file: Path) -> Iterator[str]:
    with suppress(SyntaxError):  # in a file of the package that nothing imports
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield str(node.module)
