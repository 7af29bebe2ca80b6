"""Sorts the runs of some folders into what may be compared: tasks, their entries, and those entries' trials.

A task is an environment with its data, preprocessing and horizon. An entry is one agent on one task, with
its code and the settings that were swept by hand. A trial is one point of a tuned entry's grid; an entry
that was not tuned has a single trial. Only seeds are ever averaged.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from bandit_sweep import results
from bandit_sweep.config.description import varying

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Settings = Mapping[str, Any]

AGENT_GROUPS = ("agent.", "model.", "update.")
ENV_GROUPS = ("env.",)


@dataclass(frozen=True, eq=False)
class Run:
    source: results.Results
    name: str
    record: Mapping[str, Any]
    status: str
    rounds: float  # this and the next two are NaN unless it finished
    regret: float
    seconds: float

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    def settings(self, groups: tuple[str, ...]) -> dict[str, Any]:
        return {key: value for key, value in self.record["settings"].items() if key.startswith(groups)}


@dataclass(eq=False)
class Trial:
    settings: Settings
    runs: dict[int, Run]  # by seed


@dataclass(eq=False)
class Entry:
    agent: str
    trials: list[Trial]
    tuned: list[str]  # the keys that its trials differ in
    fixed: Settings  # the other settings, and `code`
    label: str = ""  # equal for the entries that share a row of the tables
    swept: Settings = field(default_factory=dict)  # what tells it from the agent's other entries

    @property
    def runs(self) -> list[Run]:
        return [run for trial in self.trials for run in trial.runs.values()]

    @property
    def settled(self) -> bool:
        """No run is still to come."""
        return all(run.status in ("finished", "failed") for run in self.runs)

    @property
    def seeds(self) -> list[int]:
        return sorted({seed for trial in self.trials for seed in trial.runs})


@dataclass(eq=False)
class Task:
    entries: list[Entry]
    label: str = ""

    @property
    def record(self) -> Mapping[str, Any]:
        """Any of its runs' records: they agree about the environment."""
        return self.entries[0].runs[0].record

    @property
    def runs(self) -> list[Run]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def replay(self) -> bool:
        return "uniform_ctr" in self.record["data"]["details"]


def read_tasks(folders: Sequence[Path]) -> list[Task]:
    runs = [run for folder in folders for run in _read_runs(folder)]
    by_task = grouped(runs, lambda run: (run.record["env"], _key(_task_facts(run))))
    tasks = [Task(_entries(members)) for members in by_task.values()]
    _label_tasks(tasks)
    _label_entries(tasks)
    return tasks


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def describe(settings: Settings, keys: Sequence[str]) -> str:
    """Such as `width=16, lr=0.01`. A key keeps its group only where the name alone is ambiguous."""
    names = [key.partition(".")[2] or key for key in keys]
    return ", ".join(
        f"{name if names.count(name) == 1 else key}={show(settings[key])}"
        for name, key in zip(names, keys, strict=True)
        if key in settings
    )


def show(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_order(value: Any) -> tuple[int, float, str]:
    """A sort key for a setting's values, whatever their types."""
    return (0, value, "") if isinstance(value, int | float) else (1, 0, show(value))


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _read_runs(folder: Path) -> list[Run]:
    source = results.load(folder)
    totals = source.summary[["rounds", "regret", "seconds"]].astype(float).to_numpy().tolist()
    return [
        Run(source, name, source.record(name), status, *numbers)
        for name, status, numbers in zip(source.summary["run"], source.summary["status"], totals, strict=True)
    ]


def _task_facts(run: Run) -> dict[str, Any]:
    data = run.record["data"]
    return run.settings(ENV_GROUPS) | {
        "rounds": run.record["rounds"],
        "checksum": data["checksum"],
        "preprocessing": data["preprocessing"],
    }


def _entries(runs: list[Run]) -> list[Entry]:
    entries = []
    for (agent, is_tuned), members in grouped(
        runs, lambda r: (r.record["agent"], bool(r.record["tuned"]))
    ).items():
        tuned = {key for run in members for key in run.record["tuned"]}
        fixed = {
            run: {key: value for key, value in run.settings(AGENT_GROUPS).items() if key not in tuned}
            | {"code": run.record["code"]}
            for run in members
        }
        # A tuned setting can switch another one off, which must not split the grid in two.
        keys = (
            varying(list(fixed.values())) if is_tuned else sorted({key for f in fixed.values() for key in f})
        )
        alike = grouped(members, lambda run: _key({k: v for k, v in fixed[run].items() if k in keys}))  # noqa: B023
        for same in alike.values():
            trials = _trials(same)
            entries.append(
                Entry(agent, trials, varying([trial.settings for trial in trials]), fixed[same[0]])
            )
    return entries


def _trials(runs: list[Run]) -> list[Trial]:
    """A run that lies in several folders counts once: its first finished copy, if there is one."""
    trials = []
    for same in grouped(runs, lambda run: _key(run.settings(AGENT_GROUPS))).values():
        copies = grouped(same, lambda run: int(run.record["seed"]))
        once = {seed: max(copies[seed], key=lambda run: run.finished) for seed in sorted(copies)}
        trials.append(Trial(same[0].settings(AGENT_GROUPS), once))
    keys = varying([trial.settings for trial in trials])
    return sorted(trials, key=lambda trial: [in_order(trial.settings.get(key)) for key in keys])


def _label_tasks(tasks: list[Task]) -> None:
    for env, namesakes in grouped(tasks, lambda task: task.record["env"]).items():
        facts = []
        for task in namesakes:
            run, data = task.runs[0], task.record["data"]
            files = "+".join(file["name"] for file in data["files"])
            facts.append(run.settings(ENV_GROUPS) | {"rounds": run.record["rounds"], "file": files})
        keys = varying(facts)
        names = [describe(fact, keys) for fact in facts]
        for number, (task, name) in enumerate(zip(namesakes, names, strict=True), start=1):
            if names.count(name) > 1:  # then the contents differ; the provenance table says how
                name = _joined(name, f"data {number}")
            task.label = f"{env} ({name})" if name else env


def _label_entries(tasks: list[Task]) -> None:
    """A row is named by what varies within a task, so an environment's own preferences do not split it."""
    keys: dict[str, dict[str, None]] = defaultdict(dict)  # by agent, in order
    for task in tasks:
        for agent, rivals in grouped(task.entries, lambda entry: entry.agent).items():
            keys[agent] |= dict.fromkeys(_telling_keys(rivals))
    for task in tasks:
        agents = list(dict.fromkeys(entry.agent for entry in task.entries))
        for entry in task.entries:
            facts = _facts(entry)
            entry.swept = {key: facts[key] for key in keys[entry.agent] if key in facts}
            tuned = "tuned" if entry.runs[0].record["tuned"] else ""
            name = _joined(describe(entry.swept, list(entry.swept)), tuned)
            entry.label = f"{entry.agent} ({name})" if name else entry.agent
        for twins in grouped(task.entries, lambda entry: entry.label).values():
            for number, entry in enumerate(twins[1:], start=2):  # one has a setting that the other lacks
                entry.label += f" #{number}"
        task.entries.sort(
            key=lambda entry: (agents.index(entry.agent), [*map(in_order, entry.swept.values())])
        )


def _facts(entry: Entry) -> dict[str, Any]:
    """Its fixed settings, after the presets that it uses, such as `model` for `model=resnet`."""
    used = {key.partition(".")[0] for key in entry.fixed}
    presets = {group: name for group, name in entry.runs[0].record["presets"].items() if group in used}
    return {**presets, **entry.fixed, "code": entry.fixed["code"][:8]}


def _telling_keys(rivals: list[Entry]) -> list[str]:
    """A preset's name stands for all the settings that change only with it."""
    facts = [_facts(entry) for entry in rivals]

    def tells(key: str) -> bool:
        group, dot, _ = key.partition(".")
        return not dot or any(
            key in varying(same) for same in grouped(facts, lambda f: f.get(group)).values()
        )

    return list(filter(tells, varying(facts)))


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))
