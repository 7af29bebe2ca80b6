"""plan.json: how a plan is stored, and the upgrade by which an earlier version is read."""

import dataclasses
from typing import Any

from bandit_sweep.config.added import as_before, completed
from bandit_sweep.config.description import Cost, RunDescription
from bandit_sweep.config.keys import GROUPS, nested
from bandit_sweep.core.conditions import USUAL
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.results.folder import FORMAT_VERSION, Folder, names_in, read_versioned, write_json
from bandit_sweep.results.plan import Pack, Plan, PlannedRun

Stored = dict[str, Any]
_BEFORE_THE_RELEASE = {"loss": "squared", "decay_growth": 0.0}  # the first plans of version 1 lack these


def write_plan(folder: Folder, plan: Plan) -> None:
    """A description is stored once, and a pack's runs refer to it by name."""
    descriptions = {run.description.name: run.description for pack in plan.packs for run in pack.runs}
    packs = [vars(p) | {"runs": [[run.description.name, run.seed] for run in p.runs]} for p in plan.packs]
    stored = {"packs": packs, "descriptions": [*map(dataclasses.asdict, descriptions.values())]}
    folder.plans.mkdir(exist_ok=True)
    write_json(plan.home(folder) / "plan.json", {"format_version": FORMAT_VERSION} | vars(plan) | stored)


def read_plan(folder: Folder, name: str) -> Plan:
    stored = read_versioned(folder.plans / name / "plan.json")
    if stored.pop("format_version") == 1:
        stored = _from_version_1(stored)
    descriptions = {one["name"]: _description(one) for one in stored.pop("descriptions")}
    stored["packs"] = [
        Pack(**pack | {"runs": [PlannedRun(descriptions[name], seed) for name, seed in pack["runs"]]})
        for pack in stored["packs"]
    ]
    return Plan(**stored)


def read_plans(folder: Folder) -> list[Plan]:
    """Oldest first."""
    names = [name for name in names_in(folder.plans) if (folder.plans / name / "plan.json").is_file()]
    return [read_plan(folder, name) for name in names]


def next_plan_name(folder: Folder) -> str:
    return f"{max((int(name) for name in names_in(folder.plans) if name.isdigit()), default=0) + 1:04d}"


def _description(stored: Stored) -> RunDescription:
    """With the settings that have been added since it was stored."""
    for group in GROUPS:
        stored["config"][group] = completed(stored["config"][group])
        for name, value in as_before(stored["settings"].get(f"{group}._target_")).items():
            stored["settings"].setdefault(f"{group}.{name}", value)
    usual = USUAL.settings() if stored["evaluation"] == "live" else {"diagnostics": USUAL.diagnostics}
    stored["settings"] = stored["settings"] | usual | stored["settings"]
    stored["config"] = stored["config"] | nested(USUAL.settings()) | stored["config"]
    stored["data"], stored["cost"] = DataDescription(**stored["data"]), Cost(**stored["cost"])
    return RunDescription(**stored)


def _from_version_1(plan: Stored) -> Stored:
    """There a pack was one description and its seeds, and kinds were told from names."""
    descriptions, packs = [], []
    for pack in plan["packs"]:
        config, replay = pack["config"], "uniform_ctr" in pack["data"]["details"]
        if config["update"].get("_target_") == "bandit_sweep.models.training.Training":
            config["update"] = _BEFORE_THE_RELEASE | config["update"]
        kinds = dict.fromkeys(("arm", "event", "document"), "index") | {"reward": "reward"}
        descriptions.append(
            {key: pack[key] for key in ("agent", "env", "presets", "config", "settings", "tuned", "data")}
            | {
                "name": pack["setting"],
                "paths": {
                    f"env.{key}": path for key in ("path", "items") if (path := config["env"].get(key))
                },
                "evaluation": "replay" if replay else "live",
                "columns": kinds | dict.fromkeys(("regret", "fitted_regret"), "regret"),
                "horizon": pack["horizon"],
                "cost": {key: pack[key] for key in ("lane_work", "lane_bytes", "resident_bytes")},
            }
        )
        runs = [[pack["setting"], seed] for seed in pack["seeds"]]
        packs.append({key: pack[key] for key in ("name", "sources", "code", "command")} | {"runs": runs})
    wandb = plan["options"]["wandb"]
    if wandb["project"] == "bandit_sweep" and not any("wandb.project=" in pack["command"] for pack in packs):
        wandb["project"] = None  # it was the default, which must not outrank wandb's own settings
    return plan | {"descriptions": descriptions, "packs": packs}
