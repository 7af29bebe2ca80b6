"""What a user's code reads besides its arguments: global variables, closures and classes' attributes.

A recording turns these into constants, so its program is right only for as long as none of them changes.
They are found from the names in the code, so a few may be watched that it never reads.
"""

import argparse
import dis
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor

_MOST_WATCHED = 256  # More would take longer to look at than a program saves.
_READS = {"LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_WRAPPERS = MethodType, staticmethod, classmethod, property, functools.cached_property, functools.partial
_WRAPPED = "__func__", "__self__", "fget", "func", "args", "keywords"


class Surroundings:
    def __init__(self, owners: Iterable[Any], methods: Iterable[str]) -> None:
        """Of these methods of classes or objects, and of all the user's code that they may call."""
        owners, self._names = list(owners), set(methods)
        kinds = [owner if isinstance(owner, type) else type(owner) for owner in owners]
        self._packages = {_package(base.__module__) for kind in kinds for base in kind.__mro__}
        self._namespaces: dict[int, Mapping[str, Any]] = {}
        self._followed: dict[int, Any] = {}
        self._watched: list[tuple[Callable[[], Any], Any]] = []
        for owner in owners:
            self._follow(owner)
        done: set[tuple[int, str]] = set()
        while (
            places := {(key, n) for key, one in self._namespaces.items() for n in self._names & {*one}} - done
        ):
            done |= places
            for key, name in places:
                if name != "training":  # Each mode of a module has programs of its own.
                    self._watch(functools.partial(self._namespaces[key].get, name))

    def have_changed(self) -> bool:
        for read, before in self._watched:
            if (now := read()) is not before and not (type(now) in (int, float, bytes) and now == before):
                return True
        return len(self._watched) > _MOST_WATCHED

    def _watch(self, read: Callable[[], Any]) -> None:
        if len(self._watched) <= _MOST_WATCHED:
            self._watched.append((read, value := read()))
            self._follow(value)

    def _follow(self, value: Any) -> None:
        if id(value) in self._followed:
            return
        self._followed[id(value)] = value
        if isinstance(value, Tensor):  # One of inference mode does not count its changes.
            self._watch(lambda: value.numpy(force=True).tobytes() if value.is_inference() else value._version)
        elif isinstance(value, np.ndarray):
            self._watch(value.tobytes)
        elif isinstance(value, dict | list | tuple):
            self._watch(value.__len__)  # It comes first, so that no item is asked for that has gone.
            read = value.get if isinstance(value, dict) else value.__getitem__
            for key in value if isinstance(value, dict) else range(len(value)):
                self._watch(functools.partial(read, key))
        elif isinstance(value, _WRAPPERS):
            for name in _WRAPPED:
                self._follow(getattr(value, name, None))
        elif isinstance(value, FunctionType):
            self._follow(getattr(value, "__wrapped__", None))
            if self._is_users(value.__globals__.get("__name__")):
                self._names.update(_names_read(value.__code__))
                self._namespaces[id(value.__globals__)] = value.__globals__
                self._follow(value.__defaults__)
                for cell in value.__closure__ or ():
                    if cell != CellType():  # An empty one has nothing to read.
                        self._watch(functools.partial(getattr, cell, "cell_contents"))
        else:
            holders = value.__mro__ if isinstance(value, type) else (value, *type(value).__mro__)
            for holder in filter(self._holds_users_values, holders):
                self._namespaces[id(holder)] = getattr(holder, "__dict__", {})

    def _holds_users_values(self, holder: Any) -> bool:
        if isinstance(holder, ModuleType):
            return self._is_users(holder.__name__)
        kind = holder if isinstance(holder, type) else type(holder)
        return isinstance(holder, SimpleNamespace | argparse.Namespace) or self._is_users(kind.__module__)

    def _is_users(self, module: str | None) -> bool:
        """An installed package counts as a library, unless one of the owners comes from it."""
        package = _package(module or "")
        if package in {"bandit_sweep", "torch"} or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in self._packages or "-packages" not in file


def _package(module: str) -> str:
    return module.partition(".")[0]


def _names_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in _READS)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_read(inner)
