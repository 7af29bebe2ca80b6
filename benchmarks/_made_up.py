"""Writes output folders of made-up results, for measuring and testing what reads them."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import parquet

from bandit_sweep.config.description import Cost, RunDescription
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.evaluations import LIVE, REPLAY
from bandit_sweep.results.folder import Folder, write_json
from bandit_sweep.results.plan import Pack, Plan, PlannedRun
from bandit_sweep.results.plan_file import next_plan_name, write_plan

FAILED = "failed"
PENDING = "pending"


def live_run(final_regret, rounds=100, **further):
    """The columns of a run whose regret grows like a square root, to `final_regret`."""
    regret = np.diff(np.sqrt(np.arange(rounds + 1) / rounds)) * final_regret
    return {"arm": np.zeros(rounds, int), "reward": 1 - regret, "regret": regret} | further


class MadeUpSweep:
    """Use as a context manager: the plan is written on leaving."""

    def __init__(self, path):
        self.path = Path(path)
        self._folder = Folder(self.path)
        self._folder.mark()
        self._packs = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        options = {"wandb": {"mode": "disabled", "project": "made_up", "entity": None}}
        write_plan(self._folder, Plan(next_plan_name(self._folder), self._packs, [], options, {}, [], None))

    def add(
        self,
        agent,
        runs,
        env="toy",
        settings=None,
        tuned=(),
        rounds=100,
        data=None,
        code="0" * 16,
        seconds=1.0,
        model="mlp",
        paths=None,
    ):
        """`runs` has, by seed, a final regret, a run's columns, FAILED or PENDING. It may be a list."""
        runs = runs if isinstance(runs, dict) else dict(enumerate(runs))
        settings = {"agent._target_": "made.Up", "env._target_": "made.Up"} | (settings or {})
        config = {"agent": {}, "env": {}, "model": {}, "update": {}, "rounds": rounds}
        for key, value in settings.items():
            group, _, name = key.partition(".")
            config[group][name] = value
        described = {
            "checksum": "c" * 64,
            "preprocessing": "Made up.",
            "files": [],
            "rows": None,
            "sample": False,
        }
        data = described | {"arm_names": None, "details": {}} | (data or {})
        if data["details"]:  # of a log of clicks, whose logging policy is unknown
            unknown = dict.fromkeys(("events", "clicks", "units", "least_propensity", "uniform_ctr_se"))
            unknown |= {"logging_mean": None, "logging_se": None, "reward_range": [0, 1]}
            data["details"] = unknown | data["details"]
        evaluation = REPLAY if data["details"] else LIVE
        description = RunDescription(
            name=hashlib.sha256(repr((agent, env, config, data, code)).encode()).hexdigest()[:12],
            agent=agent,
            env=env,
            presets={"model": model, "update": "adam"},
            config=config,
            settings=settings,
            paths=paths or {},
            tuned=list(tuned),
            data=DataDescription(**data),
            evaluation=evaluation,
            columns=dict(evaluation.columns),
            horizon=rounds or 1,
            cost=Cost(1, 1, 0),
        )
        planned = [PlannedRun(description, seed) for seed in runs]
        pack = Pack(planned[0].name, planned, {}, code, "python -m bandit_sweep made up")
        self._packs.append(pack)
        for one, run in zip(planned, runs.values(), strict=True):
            record = pack.planned_record(one) | {"seconds": seconds}
            if run is FAILED:
                write_json(self._folder.failure_file(record["run"]), {"error": "its scores were not finite"})
            elif run is not PENDING:
                self._finish(record, run if isinstance(run, dict) else live_run(run, rounds), pack.name)

    def _finish(self, record, columns, pack):
        regret, reward = float(columns["regret"].sum()), float(columns["reward"].sum())
        totals = {
            "rounds": len(columns["arm"]),
            "regret": None if np.isnan(regret) else regret,
            "reward": reward,
        }
        file = io.BytesIO()
        parquet.write_table(pyarrow.table(columns), file)
        self._folder.add_run(record | {"totals": totals}, file.getvalue(), pack)
