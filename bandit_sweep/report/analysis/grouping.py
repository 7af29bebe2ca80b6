"""Sorts the runs of some folders into what may be compared: problems, their contenders, and their trials.

A problem is an environment with its data, preprocessing and horizon: a column of the verdict. A contender is
one agent on one problem, with its code and the settings that were swept by hand. A trial is one point of a
tuned contender's grid; one that was not tuned has a single trial. Only seeds are ever averaged.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bandit_sweep.config.description import RunDescription, varying
from bandit_sweep.config.keys import AGENT_GROUPS
from bandit_sweep.core.conditions import USUAL
from bandit_sweep.errors import InputError
from bandit_sweep.results.curves import read_columns
from bandit_sweep.results.folder import Folder
from bandit_sweep.results.statuses import run_statuses

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Settings = Mapping[str, Any]

_CONDITIONS = ("feedback.", "drift.")  # like `env.`, these keys define the problem and not the agent


@dataclass(frozen=True, eq=False)
class StoredRun:
    folder: Folder | None  # None for a run of `bandit_sweep.run`, whose `rounds` are in memory
    name: str
    description: RunDescription
    status: str
    record: Mapping[str, Any]  # what playing it added: `code`, `totals`, `seconds`, `error` and so on
    rounds: Mapping[str, Any] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    def total(self, name: str) -> float:
        return float(np.array(self.record["totals"][name], float))  # None is NaN

    def columns(self, wanted: Callable[[str], bool]) -> dict[str, Any]:
        if self.folder is None:
            return {name: values for name, values in self.rounds.items() if wanted(name)}
        return read_columns(self.folder, self.name, wanted)

    def settings(self, groups: tuple[str, ...]) -> dict[str, Any]:
        return {key: value for key, value in self.description.settings.items() if key.startswith(groups)}

    def conditions(self) -> dict[str, Any]:
        """Its delay, batch and drift, where it has any."""
        return {k: v for k, v in self.description.conditions.unusual().items() if k.startswith(_CONDITIONS)}

    def problem_settings(self) -> dict[str, Any]:
        return self.settings(("env.",)) | self.conditions()


@dataclass(eq=False)
class Trial:
    settings: Settings
    runs: dict[int, StoredRun]  # by seed


@dataclass(eq=False)
class Contender:
    agent: str
    trials: list[Trial]
    tuned: list[str]  # the keys that its trials differ in
    fixed: Settings  # the other settings, and `code`
    label: str = ""  # equal for the contenders that share a row of the tables
    swept: Settings = field(default_factory=dict)  # the settings that differ among the agent's contenders
    name: str = ""  # the agent's display name
    colour: str | None = None  # as a style file sets them
    highlighted: bool = False

    @property
    def runs(self) -> list[StoredRun]:
        return [run for trial in self.trials for run in trial.runs.values()]

    @property
    def settled(self) -> bool:
        """Whether every run has finished or failed."""
        return all(run.status in ("finished", "failed") for run in self.runs)

    @property
    def seeds(self) -> list[int]:
        return sorted({seed for trial in self.trials for seed in trial.runs})


@dataclass(eq=False)
class StoredProblem:
    contenders: list[Contender]
    label: str = ""
    name: str = ""  # the label, without the settings in brackets
    renamed: Mapping[str, str] = field(default_factory=dict)  # a style file's names

    @property
    def arm_names(self) -> list[str] | None:
        names = self.description.data.arm_names
        return names and [self.renamed.get(name, name) for name in names]

    @property
    def description(self) -> RunDescription:
        """That of its first run. All its runs have the same environment."""
        return self.contenders[0].runs[0].description

    @property
    def runs(self) -> list[StoredRun]:
        return [run for contender in self.contenders for run in contender.runs]


def read_problems(folders: Sequence[Path]) -> list[StoredProblem]:
    runs = [run for folder in folders for run in _read_runs(Folder.existing(folder))]
    if not runs:
        names = ", ".join(map(str, folders))
        raise InputError(f"no runs were planned in {names}: there is nothing to report")
    return problems_of(runs)


def problems_of(runs: list[StoredRun]) -> list[StoredProblem]:
    problems = [StoredProblem(_contenders(members)) for members in grouped(runs, _problem_key).values()]
    _label_problems(problems)
    _label_contenders(problems)
    namesakes = grouped(problems, lambda problem: (problem.description.env, problem.name)).values()
    return [problem for same in namesakes for problem in sorted(same, key=_condition_order)]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def describe(settings: Settings, keys: Sequence[str]) -> str:
    """Such as `width=16, lr=0.01`. A key keeps its group only where the name alone is ambiguous."""
    names = [key if key == "drift.every" else key.partition(".")[2] or key for key in keys]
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


def _read_runs(folder: Folder) -> list[StoredRun]:
    runs = []
    for run in run_statuses(folder):
        # These are most of a record's memory, and all seeds share them through their description.
        record = {k: v for k, v in run.record(folder).items() if k not in ("settings", "config", "data")}
        runs.append(StoredRun(folder, run.name, run.description, run.status, record))
    return runs


def _condition_order(problem: StoredProblem) -> tuple[int, int, int]:
    conditions = problem.description.conditions
    return conditions.drift_every or 0, conditions.batch, conditions.delay


def _problem_key(run: StoredRun) -> str:
    one = run.description
    return _key([one.env, run.problem_settings(), one.rounds, one.data.checksum, one.data.preprocessing])


def _contenders(runs: list[StoredRun]) -> list[Contender]:
    contenders = []
    by_agent = grouped(runs, lambda run: (run.description.agent, bool(run.description.tuned)))
    for (agent, is_tuned), members in by_agent.items():
        tuned = {key for run in members for key in run.description.tuned}
        fixed = {
            run: {key: value for key, value in run.settings(AGENT_GROUPS).items() if key not in tuned}
            | {"code": run.record["code"]}
            for run in members
        }
        # A tuned setting can switch another one off, which must not split the grid in two.
        keys = varying(fixed.values()) if is_tuned else {key for one in fixed.values() for key in one}
        alike = grouped(members, lambda run: _key({k: v for k, v in fixed[run].items() if k in keys}))  # noqa: B023
        for same in alike.values():
            trials = _trials(same)
            contenders.append(Contender(agent, trials, varying(t.settings for t in trials), fixed[same[0]]))
    return contenders


def _trials(runs: list[StoredRun]) -> list[Trial]:
    """A run that lies in several folders counts once: a finished copy, with diagnostics if one has them."""

    def preference(run: StoredRun) -> tuple[bool, bool]:
        return run.finished, run.description.conditions.diagnostics

    trials = []
    for same in grouped(runs, lambda run: _key(run.settings(AGENT_GROUPS))).values():
        copies = grouped(same, lambda run: int(run.record["seed"]))
        once = {seed: max(copies[seed], key=preference) for seed in sorted(copies)}
        trials.append(Trial(same[0].settings(AGENT_GROUPS), once))
    keys = varying([trial.settings for trial in trials])
    return sorted(trials, key=lambda trial: [in_order(trial.settings.get(key)) for key in keys])


def _label_problems(problems: list[StoredProblem]) -> None:
    """Labels each by a short name, and by the settings that differ among the problems of that name."""
    names: dict[StoredProblem, str] = {}
    for siblings in grouped(problems, lambda problem: problem.description.env).values():
        several_files = len({_files(problem) for problem in siblings}) > 1
        names |= {problem: _short_name(problem, several_files) for problem in siblings}
    for name, same in grouped(problems, names.__getitem__).items():
        by_env = grouped(same, lambda problem: problem.description.env)
        for env, namesakes in by_env.items():
            conditions = {key: USUAL.settings()[key] for one in namesakes for key in one.runs[0].conditions()}
            facts = [
                conditions
                | one.runs[0].problem_settings()
                | {"rounds": one.description.rounds, "file": _files(one)}
                for one in namesakes
            ]
            keys = list(dict.fromkeys([*conditions, *varying(facts)]))
            notes = [describe(fact, keys) for fact in facts]
            for number, (problem, note) in enumerate(zip(namesakes, notes, strict=True), start=1):
                if notes.count(note) > 1:  # then the contents differ; the provenance table says how
                    note = _joined(note, f"data {number}")
                note = _joined(env if len(by_env) > 1 and env != name else "", note)
                problem.name, problem.label = name, f"{name} ({note})" if note else name


def _short_name(problem: StoredProblem, several_files: bool) -> str:
    """The table's name if the environment serves many tables, and otherwise the environment's."""
    one = problem.description
    for run in reversed(problem.runs):  # a user's own table may have got its name in a later command
        if (name := run.description.config["env"].get("name")) not in (None, ""):
            return show(name)
    if (number := one.settings.get("env.id")) is not None:
        return f"{one.env} {show(number)}"
    if several_files and one.paths and len(one.data.files) == 1:
        return Path(_files(problem).removesuffix(".gz")).stem
    return one.env


def _files(problem: StoredProblem) -> str:
    return "+".join(file["name"] for file in problem.description.data.files)


def _label_contenders(problems: list[StoredProblem]) -> None:
    """A row is named by what varies within a problem, not by a width that each environment prefers."""
    keys: dict[str, dict[str, None]] = defaultdict(dict)  # by agent, in order
    for problem in problems:
        for agent, rivals in grouped(problem.contenders, lambda contender: contender.agent).items():
            keys[agent] |= dict.fromkeys(_distinguishing_keys(rivals))
    for problem in problems:
        agents = list(dict.fromkeys(contender.agent for contender in problem.contenders))
        for contender in problem.contenders:
            facts = _facts(contender)
            contender.swept = {key: facts[key] for key in keys[contender.agent] if key in facts}
            tuned = "tuned" if contender.runs[0].description.tuned else ""
            name = _joined(describe(contender.swept, list(contender.swept)), tuned)
            contender.name = contender.agent
            contender.label = f"{contender.agent} ({name})" if name else contender.agent
        for twins in grouped(problem.contenders, lambda contender: contender.label).values():
            for number, contender in enumerate(twins[1:], start=2):  # they differ by a setting that one lacks
                contender.label += f" #{number}"
        problem.contenders.sort(
            key=lambda contender: (agents.index(contender.agent), [*map(in_order, contender.swept.values())])
        )


def _facts(contender: Contender) -> dict[str, Any]:
    """Its fixed settings, after the presets that it uses, such as `model` for `model=resnet`."""
    used = {key.partition(".")[0] for key in contender.fixed}
    presets = {group: name for group, name in contender.runs[0].description.presets.items() if group in used}
    return {**presets, **contender.fixed, "code": contender.fixed["code"][:8]}


def _distinguishing_keys(rivals: list[Contender]) -> list[str]:
    """The keys that tell one agent's contenders apart. `model=ntk` stands for all that changes with it."""
    facts = [_facts(contender) for contender in rivals]

    def distinguishes(key: str) -> bool:
        group, dot, _ = key.partition(".")
        by_preset = grouped(facts, lambda fact: fact.get(group))
        return not dot or any(key in varying(same) for same in by_preset.values())

    return list(filter(distinguishes, varying(facts)))


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))
