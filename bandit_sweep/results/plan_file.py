"""plan.json: how a plan is stored."""

import dataclasses
from typing import Any

from bandit_sweep.config.description import Cost, RunDescription
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.evaluations import EVALUATIONS
from bandit_sweep.results.folder import FORMAT_VERSION, Folder, names_in, read_versioned, write_json
from bandit_sweep.results.plan import Pack, Plan, PlannedRun
from bandit_sweep.results.upgrade import upgraded_plan


def write_plan(folder: Folder, plan: Plan) -> None:
    """A description is stored once, and a pack's runs refer to it by name."""
    descriptions = {run.description.name: run.description for pack in plan.packs for run in pack.runs}
    packs = [vars(p) | {"runs": [[run.description.name, run.seed] for run in p.runs]} for p in plan.packs]
    described = [
        dataclasses.asdict(one) | {"evaluation": one.evaluation.name} for one in descriptions.values()
    ]
    stored = {"packs": packs, "descriptions": described}
    folder.plans.mkdir(exist_ok=True)
    write_json(plan.home(folder) / "plan.json", {"format_version": FORMAT_VERSION} | vars(plan) | stored)


def read_plan(folder: Folder, name: str) -> Plan:
    stored = upgraded_plan(read_versioned(folder.plans / name / "plan.json"))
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


def _description(stored: dict[str, Any]) -> RunDescription:
    stored["data"], stored["cost"] = DataDescription(**stored["data"]), Cost(**stored["cost"])
    stored["evaluation"] = EVALUATIONS[stored["evaluation"]]
    return RunDescription(**stored)
