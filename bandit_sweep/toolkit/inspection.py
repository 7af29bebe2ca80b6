"""What an agent's code shows, so that a copy of a built-in agent is treated as the original is."""

import difflib
import dis
import functools
import inspect
import sys
from types import FunctionType, ModuleType
from typing import Any

from bandit_sweep.core.per_lane import add_scaled


def _linucb(self: Any, contexts: Any) -> Any:
    mean, deviation = self.ridge.mean_and_deviation(contexts)
    return self.best(add_scaled(mean, self.alpha, deviation), contexts)


@functools.cache
def selects_as_linucb(kind: Any) -> bool:
    """Whether its `select` is LinUCB's, instruction for instruction."""
    if not isinstance(kind.select, FunctionType):
        return False
    code, model = kind.select.__code__, _linucb.__code__
    same = (code.co_code, code.co_names) == (model.co_code, model.co_names)
    return same and kind.select.__globals__.get("add_scaled") is add_scaled


@functools.cache
def made_by_draw(kind: type) -> set[str]:
    """The attributes that `draw` sets without reading them, and that no other method sets."""
    drawn, others = set[str](), set[str]()
    for name, member in (item for base in kind.__mro__ for item in vars(base).items()):
        steps = dis.get_instructions(member) if isinstance(member, FunctionType) else ()
        for step in steps:
            if step.opname == "STORE_ATTR":
                (drawn if name == "draw" else others).add(step.argval)
            elif step.opname == "LOAD_ATTR" and name == "draw":
                others.add(step.argval)
    return drawn - others


@functools.cache
def may_read_horizon(kind: type) -> bool:
    """False if its own modules never name `.rounds`, and use no further module of the user's."""
    homes = {base.__module__ for base in kind.__mro__ if not _is_known(base.__module__)}
    for home in homes:
        try:
            if ".rounds" in inspect.getsource(sys.modules[home]):
                return True
        except (KeyError, OSError, TypeError):  # as for a class from a notebook
            return True
        for one in (one for name, one in vars(sys.modules[home]).items() if not name.startswith(("__", "@"))):
            used = one.__name__ if isinstance(one, ModuleType) else getattr(one, "__module__", None)
            if isinstance(used, str) and used not in homes and not _is_known(used):
                return True
    return False


@functools.cache
def misspelt_methods(kind: type) -> list[str]:
    """A warning for each method of the user's that nothing calls, and that is named nearly as a base's."""
    own = {n: m for base in kind.__mro__ if not _is_known(base.__module__) for n, m in vars(base).items()}
    inherited = [name for base in kind.__mro__ if _is_known(base.__module__) for name in vars(base)]
    methods = {name: member for name, member in own.items() if isinstance(member, FunctionType)}
    used = {name for member in methods.values() for name in member.__code__.co_names}
    return [
        f"{kind.__name__}.{name} is never called: did you mean {near}?"
        for name in sorted(methods.keys() - used - set(inherited))
        for near in difflib.get_close_matches(name, inherited, 1, 0.85)
    ]


def _is_known(module: str) -> bool:
    return module.partition(".")[0] in {"bandit_sweep", "torch", "numpy", *sys.stdlib_module_names}
