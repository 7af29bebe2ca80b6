"""Compare neural contextual bandits. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bandit_sweep.api.run import run
    from bandit_sweep.custom.agent import Agent, Context
    from bandit_sweep.results import load

__all__ = ["Agent", "Context", "load", "run"]

# Imported on first use, as commands such as `status` must start without torch or pandas.
_HOMES = {"Agent": "custom.agent", "Context": "custom.agent", "load": "results", "run": "api.run"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
