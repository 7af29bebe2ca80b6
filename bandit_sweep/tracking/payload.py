"""What a run looks like in W&B: names, config, thinned curves and summary."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from bandit_sweep.config.description import RunDescription, varying
from bandit_sweep.results.curves import curves_at
from bandit_sweep.results.folder import Folder, read_json
from bandit_sweep.results.plan import Pack, PlannedRun, latest_packs
from bandit_sweep.results.plan_file import read_plans
from bandit_sweep.tracking.messages import Destination, Status, Update

POINTS = 50  # of a curve; each costs a call into wandb
LONGEST_TAG = 64  # W&B's limit
LONGEST_ERROR = 4000  # characters; the end of a longer traceback is kept


class Payloads:
    """Builds the updates of one folder's runs."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._sweep = folder.identity()
        self._group = f"{self._sweep['name'][:100]}-{self._sweep['id'][:6]}"
        self.plans = read_plans(folder)
        self.packs = latest_packs(self.plans)
        self._variants = _variants(self.packs)

    def destination(self, project: str | None, entity: str | None) -> Destination:
        started_in = [home for plan in reversed(self.plans) for home in plan.module_dirs[:1]]
        panels = tuple(dict.fromkeys(_panel_of(pack.first) for pack in self.packs))
        return Destination(project, entity, started_in, self._group, panels)

    def id_of(self, run: PlannedRun) -> str:
        """The same wherever the folder is copied to, so that a run is never sent twice."""
        return hashlib.sha256(f"{self._sweep['id']}/{run.name}".encode()).hexdigest()[:16]

    def playing(self, pack: Pack, run: PlannedRun, columns: Mapping[str, Any]) -> Update:
        history = _history(columns, run.description, ended=False)
        return self._update(run, pack.code, "running", history, {})

    def failed(self, pack: Pack, run: PlannedRun, error: str) -> Update:
        return self._update(run, pack.code, "failed", [], {"error": error[-LONGEST_ERROR:]})

    def interrupted(self, pack: Pack, run: PlannedRun, cause: str) -> Update:
        return self._update(run, pack.code, "interrupted", [], {"error": cause})

    def settled(self, pack: Pack, run: PlannedRun) -> Update:
        """A finished or failed run, as the folder has it."""
        if not self._folder.rounds_file(run.name).exists() and self._folder.failure_file(run.name).exists():
            return self.failed(pack, run, read_json(self._folder.failure_file(run.name))["error"])
        record = self._folder.record(run.name)
        table = self._folder.rounds(run.name)
        history = _history({name: table[name] for name in table.column_names}, run.description, ended=True)
        summary = {key: value for key, value in record["totals"].items() if value is not None}
        return self._update(
            run, record["code"], "finished", history, summary | {"seconds": record["seconds"]}
        )

    def _update(
        self, run: PlannedRun, code: str, status: Status, history: list[Any], summary: dict[str, Any]
    ) -> Update:
        one, variant = run.description, self._variants[run.name]
        settings: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in one.settings.items():
            group, _, name = key.partition(".")
            settings[group][name.strip("_")] = value
        tags = dict.fromkeys([one.agent, one.env, "sample"] if one.data.sample else [one.agent, one.env])
        identity = {
            "id": self.id_of(run),
            "name": f"{variant} {one.env} seed={run.seed}",
            "group": self._group,
            "job_type": one.agent[:LONGEST_TAG],
            "tags": [tag[:LONGEST_TAG] for tag in tags],
            "config": {
                "agent": one.agent,
                "env": one.env,
                "seed": run.seed,
                "rounds": one.rounds,
                "run": run.name,
                "code": code,
                "variant": variant,
                "settings": dict(settings),
                "data_checksum": one.data.checksum,
            },
        }
        return Update(run.name, status, identity, history, summary | {"status": status, "code": code})


def stride_of(description: RunDescription) -> int:
    """Rounds between two points. It is known before play, and is the same for every seed: a streamed curve
    is the start of the whole one, and W&B can average seeds only at steps that they share."""
    return max(1, -(-description.horizon // POINTS))


def _panel_of(description: RunDescription) -> str:
    """The headline curve is also logged under its environment, which W&B turns into a section of its own."""
    return f"{description.env}/{description.evaluation.main_curve(description.data)}"


def _variants(packs: list[Pack]) -> dict[str, str]:
    """The name by which W&B groups each run: its agent, and the settings that vary for that agent."""
    alike: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)
    for pack in packs:
        for run in pack.runs:
            one = run.description
            further = {"rounds": one.rounds, "code": pack.code[:8], "data": one.data.checksum[:8]}
            alike[one.agent, one.env][run.name] = one.settings | further
    names = {}
    for (agent, _), facts in alike.items():
        keys = varying(facts.values())
        for name, own in facts.items():
            names[name] = " ".join([agent, *(f"{key}={own[key]}" for key in keys if key in own)])
    return names


def _history(rounds: Mapping[str, Any], description: RunDescription, ended: bool) -> list[dict[str, float]]:
    played, stride = len(rounds["arm"]), stride_of(description)
    points = np.arange(stride, played + 1, stride)
    if ended and played % stride:
        points = np.append(points, played)
    curves = curves_at(points, rounds, description)
    panel = _panel_of(description)
    if (headline := curves.get(panel.rpartition("/")[2])) is not None:
        curves[panel] = headline
    columns = {"round": points.tolist()} | {name: values.tolist() for name, values in curves.items()}
    rows = (zip(columns, row, strict=True) for row in zip(*columns.values(), strict=True))
    return [{name: value for name, value in row if not np.isnan(value)} for row in rows]
