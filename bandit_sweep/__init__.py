"""Compare neural contextual bandits. Only the names in `__all__`, and those of `toolkit`, are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bandit_sweep.api.load import load
    from bandit_sweep.api.run import run
    from bandit_sweep.custom.agent import Agent, Context
    from bandit_sweep.custom.environment import Environment
    from bandit_sweep.policies.policy import load_policy

__all__ = ["Agent", "Context", "Environment", "load", "load_policy", "run"]

# Imported on first use, as commands such as `status` must start without torch or pandas.
_HOMES = {
    "Agent": "custom.agent",
    "Context": "custom.agent",
    "Environment": "custom.environment",
    "load": "api.load",
    "load_policy": "policies.policy",
    "run": "api.run",
}


def __getattr__(name: str) -> Any:
    if name == "toolkit":
        return importlib.import_module(f"{__name__}.toolkit")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
