"""What a finished run looks like in W&B: names, config, thinned curves and summary."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandit_sweep.config.description import RunDescription, varying
from bandit_sweep.results import Results
from bandit_sweep.results.curves import curves_at
from bandit_sweep.results.plan import Pack

POINTS = 50  # of each curve: each costs a call into wandb
LONGEST_TAG = 64  # W&B's limit


@dataclass(frozen=True)
class Payload:
    identity: dict[str, Any]  # arguments of `wandb.init`
    history: list[dict[str, float]]
    summary: dict[str, Any]


def group_of(sweep: Results) -> str:
    return f"{sweep.name[:100]}-{sweep.id[:6]}"


def id_of(sweep: Results, run: str) -> str:
    """The same wherever the folder is copied to, so that a run is never sent twice."""
    return hashlib.sha256(f"{sweep.id}/{run}".encode()).hexdigest()[:16]


def panel_of(description: RunDescription) -> str:
    """The headline curve is also logged under its environment, which W&B turns into a section of its own."""
    return f"{description.env}/{'relative_ctr' if description.evaluation == 'replay' else 'regret'}"


def variants(packs: list[Pack]) -> dict[str, str]:
    """For each run, its agent and whatever else tells it from runs that it must not be averaged with."""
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


def payload(sweep: Results, run: str, description: RunDescription, variant: str) -> Payload:
    record = sweep.record(run)
    agent, env, data = record["agent"], record["env"], record["data"]
    settings: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in record["settings"].items():
        group, _, name = key.partition(".")
        settings[group][name.strip("_")] = value
    identity = {
        "id": id_of(sweep, run),
        "name": f"{variant} {env} seed={record['seed']}",
        "group": group_of(sweep),
        "job_type": agent[:LONGEST_TAG],
        "tags": [tag[:LONGEST_TAG] for tag in dict.fromkeys([agent, env, *["sample"] * data["sample"]])],
        "config": {key: record[key] for key in ("agent", "env", "seed", "rounds", "run", "code")}
        | {"variant": variant, "settings": dict(settings), "data_checksum": data["checksum"]},
    }
    totals = {key: value for key, value in record["totals"].items() if value is not None}
    return Payload(identity, _history(sweep, run, description), totals | {"seconds": record["seconds"]})


def _history(sweep: Results, run: str, description: RunDescription) -> list[dict[str, float]]:
    rounds = sweep.rounds_of(run)
    replay = description.evaluation == "replay"
    # Replays end at different rounds, and W&B can average seeds only at steps that they share.
    stride = (
        2 ** max(0, len(rounds).bit_length() - POINTS.bit_length())
        if replay
        else max(1, -(-len(rounds) // POINTS))
    )
    points = np.array([*range(stride, len(rounds), stride), len(rounds)][: len(rounds)], int)
    curves = curves_at(points, rounds, description)
    if (headline := curves.get("relative_ctr" if replay else "regret")) is not None:
        curves[panel_of(description)] = headline
    columns = {"round": points.tolist()} | {name: values.tolist() for name, values in curves.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
