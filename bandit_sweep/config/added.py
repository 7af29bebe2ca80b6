"""Settings that a class gained after a release, each with its "as before" value.

A YAML file or a plan that lacks such a key gets that value, with which the class plays as it used to. At that
value the key is no part of a run's identity, so the run keeps its name. The built-in YAML may choose another.
"""

from typing import Any

# By `_target_`, as in "bandit_sweep.agents.linucb.LinUCB": {"discount": 1.0}. An entry stays for good.
AS_BEFORE: dict[str, dict[str, Any]] = {
    "bandit_sweep.agents.lints.LinTS": {"discount": 1.0},
    "bandit_sweep.agents.linucb.LinUCB": {"discount": 1.0},
    "bandit_sweep.models.training.Training": {"window": None},
    "bandit_sweep.envs.table.Table": {
        "cap_rounds": False,
        "scale_rewards": False,
        "name": None,
        "hashed": [],
        "hash_size": 256,
    },
    "bandit_sweep.envs.logged.Logged": {
        "scale_rewards": False,
        "evaluation": "replay",
        "hashed": [],
        "hash_size": 256,
        **dict.fromkeys(("name", "offered", "unit", "users", "proposed")),
    },
    "bandit_sweep.envs.logged.OpenBandit": {"evaluation": "replay"},
    "bandit_sweep.envs.ranking.Ranking": {"scale_rewards": False},
}

# Built-in files that the first release lacked. A user's file may have had the name first, and so it wins.
ADDED_FILES = [
    f"{group}/{name}.yaml"
    for group, names in {
        "agent": "auto ee_net fastcb kernel_ts kernel_ucb proposed tree_ts tree_ucb vw",
        "env": "fashion_mnist mnist noisy openml pmlb",
        "experiment": "benchmark delay drift",
    }.items()
    for name in names.split()
]


def as_before(target: Any) -> dict[str, Any]:
    """`target` is a `_target_`, or a class, which also has what its bases gained."""
    names = [f"{base.__module__}.{base.__name__}" for base in getattr(target, "__mro__", ())] or [str(target)]
    return {name: value for base in reversed(names) for name, value in AS_BEFORE.get(base, {}).items()}


def completed(node: dict[str, Any]) -> dict[str, Any]:
    """One group's config, with the added settings that it lacks."""
    return node | as_before(node.get("_target_")) | node
