"""Brings what an earlier release stored into today's shape. No other module knows an old format."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from bandit_sweep.config.defaults import built_in_classes
from bandit_sweep.config.description import SCALE_CONTEXTS
from bandit_sweep.config.keys import GROUPS, Config, nested
from bandit_sweep.config.names import PLAIN_FILE
from bandit_sweep.core.evaluations import LIVE, REPLAY
from bandit_sweep.core.spending import NO_COSTS

Stored = dict[str, Any]

# A run that has no vector uses none of these, so they are no part of its settings. Nor is `NO_COSTS`.
_OF_VECTORS: Stored = {"text": [], "encoder": "none", "vectors": [], "components": None}
_OF_USERS_FILES: Stored = _OF_VECTORS | {
    "scale_rewards": False,
    "name": None,
    "hashed": [],
    "hash_size": 256,
    "sheet": None,
}
# What each class has gained since the first release, with the values at which it plays as it did.
_GAINED: dict[str, dict[str, Any]] = {
    "LinTS": {"discount": 1.0},
    "LinUCB": {"discount": 1.0},
    "NeuralUCB": {"retry": False},
    "NeuralTS": {"retry": False},
    "EENet": {"retry": False},
    "Training": {"window": None},
    "Table": _OF_USERS_FILES | NO_COSTS | {"cap_rounds": False, "offered": None},
    "Logged": _OF_USERS_FILES
    | {"evaluation": "replay", "offered": None, "unit": None, "users": None, "proposed": None, "time": None},
    "OpenBandit": {"evaluation": "replay"},
    "Yahoo": {"evaluation": "replay"},
    "Ranking": {"scale_rewards": False},
}
_LIVE_CONDITIONS = {"feedback.delay": 0, "feedback.batch": 1, "drift.every": None}


def upgraded_plan(plan: Stored) -> Stored:
    """The content of a plan.json, less its `format_version`."""
    if plan.pop("format_version") == 1:
        plan = _from_version_1(plan)
    plan["options"].setdefault("keep_rows", False)
    for description in plan["descriptions"]:
        stored, settings = description["config"], description["settings"]
        config = description["config"] = upgraded_config(stored, may_import=False)
        for group in (group for group in GROUPS if f"{group}._target_" in settings):
            gained = (k for k in config[group] if k not in stored[group] and k not in _OF_VECTORS | NO_COSTS)
            settings |= {f"{group}.{k}": config[group][k] for k in gained}
        if (data := description["data"])["preprocessing"].startswith("simulated by "):  # a user's class
            data["preprocessing"] = data["preprocessing"].replace("simulated by ", "rounds from the class ")
            settings.setdefault(SCALE_CONTEXTS, False)
        # These were the defaults, and a report should take such a run for one with today's.
        settings |= {key: None for key, value in PLAIN_FILE.items() if settings.get(key) == value}
    return plan


def upgraded_policy(policy: Stored) -> Stored:
    """The JSON of a policy's file. One of format 1 has its rows, and knows no range of a number."""
    if policy["format_version"] == 1:
        policy |= {"reads_rows": True, "new_arms": {}, "reward_limits": None}
        policy["rows"] |= {"items": None, "arm_column": None, "new_arms": 0}
        for column in (policy["rows"]["encoding"] or {}).get("columns", ()):
            column["as_first_saved"] = True
        if {"blend", "firm", "weak"} <= policy["learned"].keys():  # It is `auto`, or a subclass.
            policy["learned"] |= {"pooled": None, "discriminant": None}
    policy.setdefault("pricing", None)
    policy["rows"]["saved"].setdefault("sheet", None)
    return policy


def upgraded_config(config: Config, may_import: bool = True) -> Config:
    """A stored config, with the settings that its classes have gained since.

    A user's subclass of a built-in class gains them too, but only importing it shows that it is one.
    """
    upgraded = dict(config)
    for group in config.keys() & GROUPS:
        for name in built_in_classes(config[group].get("_target_"), may_import):
            upgraded[group] = upgraded[group] | _GAINED.get(name, {}) | upgraded[group]
    return upgraded


def set_aside_first_report(into: Path, listing: Path) -> None:
    """The first release listed a report's files without checksums, so nothing tells which were edited."""
    text = listing.read_text(errors="replace") if listing.is_file() and not listing.is_symlink() else ""
    if text.startswith("verdict.csv\nverdict.tex\n"):
        aside = Path(tempfile.mkdtemp(prefix="earlier_report_", dir=into))
        names = re.findall(r"^(?:\w+\.\w+|experiment/winners\.yaml)$", text, re.MULTILINE)
        for path in [*(into / name for name in [*names, "index.html"]), listing]:
            if os.path.lexists(path):
                path.rename(aside / path.name)


def _from_version_1(plan: Stored) -> Stored:
    """There a pack was one description and its seeds."""
    descriptions = [_description_in(pack) for pack in plan["packs"]]
    packs = [
        {key: pack[key] for key in ("name", "sources", "code", "command")}
        | {"runs": [[pack["setting"], seed] for seed in pack["seeds"]]}
        for pack in plan["packs"]
    ]
    plan["options"]["save_policy"] = False
    wandb = plan["options"]["wandb"]
    if wandb["project"] == "bandit_sweep" and not any("wandb.project=" in pack["command"] for pack in packs):
        wandb["project"] = None  # it was the default, which must not outrank wandb's own settings
    return plan | {"descriptions": descriptions, "packs": packs}


def _description_in(pack: Stored) -> Stored:
    """Of a pack of version 1, which had no conditions, and did not say how it was evaluated."""
    env, details = pack["config"]["env"], pack["data"]["details"]
    is_replay = "uniform_ctr" in details
    if is_replay:  # the logging policy's mean reward is known only where that policy was uniform
        uniform = env.get("logging") == "uniform"
        details["logging_mean"] = details["uniform_ctr"] if uniform else None
        details["logging_se"] = details["uniform_ctr_se"] if uniform else None
        details |= {"units": details["events"], "reward_range": [0, 1], "least_propensity": None}
    evaluation = REPLAY if is_replay else LIVE
    return {key: pack[key] for key in ("agent", "env", "presets", "tuned", "data", "horizon")} | {
        "name": pack["setting"],
        "config": pack["config"] | nested(_LIVE_CONDITIONS) | {"diagnostics": False},
        "settings": pack["settings"] | ({} if is_replay else _LIVE_CONDITIONS) | {"diagnostics": False},
        "paths": {f"env.{key}": env[key] for key in ("path", "items") if env.get(key)},
        "evaluation": evaluation.name,
        "columns": evaluation.columns,
        "cost": {key: pack[key] for key in ("lane_work", "lane_bytes", "resident_bytes")},
    }
