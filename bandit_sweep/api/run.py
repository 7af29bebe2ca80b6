"""`bandit_sweep.run`: play one agent from Python, with no Hydra and no output folder."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import yaml
from omegaconf import OmegaConf

from bandit_sweep.api.frames import frames_as_files
from bandit_sweep.api.load import rounds_frame, summary_frame, verdict_frame
from bandit_sweep.config import preferences
from bandit_sweep.config.build import lent_generators
from bandit_sweep.config.checks import checked_seeds, run_config
from bandit_sweep.config.defaults import with_defaults
from bandit_sweep.config.describe import Describer
from bandit_sweep.config.keys import AGENT_GROUPS, CONDITION_KEYS, NOT_SETTINGS, nested
from bandit_sweep.config.paths import CONF
from bandit_sweep.core import devices
from bandit_sweep.core.conditions import USUAL
from bandit_sweep.core.lane_value import UnshareableError
from bandit_sweep.custom.environment import Environment
from bandit_sweep.engine.offline import OfflineGame
from bandit_sweep.errors import InputError
from bandit_sweep.models.kernels import working_clock
from bandit_sweep.policies.keeper import Keeper, why_no_policy
from bandit_sweep.policies.policy import Policy, UsersTable
from bandit_sweep.policies.single_arm import single_arm_policy
from bandit_sweep.policies.stored import StoredPolicy
from bandit_sweep.report.analysis.grouping import StoredRun, problems_of
from bandit_sweep.report.analysis.verdict import Verdict, judge_problems, verdict_that_ships
from bandit_sweep.results.plan import Pack, PlannedRun
from bandit_sweep.sweep.launch.base import Launcher
from bandit_sweep.sweep.plan.packing import Packer
from bandit_sweep.sweep.worker.watched_game import WatchedGame, notice_of, parts

Choice = str | os.PathLike[str] | Callable[..., Any]


@dataclass(frozen=True)
class Played:
    """What `load` gives for a folder."""

    summary: pd.DataFrame
    rounds: pd.DataFrame
    arm_names: list[str] | None  # the data's own name for each value of `arm`
    _runs: list[StoredRun] = field(repr=False)
    _policies: dict[str, StoredPolicy | str] = field(repr=False)  # by run: its policy, or why it has none
    _single_arm: StoredPolicy | None = field(repr=False)

    @cached_property
    def verdict(self) -> pd.DataFrame:
        """As a report's verdict.csv."""
        return verdict_frame(self._verdicts)

    def policy(self, run: str | None = None, *, users: UsersTable = None) -> Policy:
        """What a run on a table or a log has learned, or by default the policy to ship."""
        if run is None:
            verdict = verdict_that_ships(self._verdicts)
            if self._single_arm and verdict.shipped is verdict.board.single_arm:
                return Policy(self._single_arm)
            run = verdict.shipped.first_run.name if verdict.shipped else None
        if not isinstance(run, str) or run not in self._policies:
            raise InputError(f"no finished run is called {run}: there are {', '.join(self._policies)}")
        if isinstance(kept := self._policies[run], str):
            raise InputError(f"{run} has no policy, as {kept}")
        return Policy(kept, users)

    @cached_property
    def _verdicts(self) -> list[Verdict]:
        return judge_problems(problems_of(self._runs))


def run(
    agent: Choice,
    env: Choice = "digits",
    *,
    seed: int | Iterable[int] = 0,
    rounds: int | None = None,
    model: Choice = "mlp",
    update: str = "adam",
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> Played:
    """Play a built-in agent, by name, or your own class, for each seed.

    `env` may be a subclass of `Environment`, and `model` one of `nn.Module`. Each may also be the path of a
    YAML file. `settings` has the command line's dotted keys, such as {"agent.alpha": 0.5, "feedback.delay":
    100}. A failed run warns. If all fail, that is an error, with the traceback of the first one's exception.
    `env.path`, `env.items` and `env.users` may be pandas frames.
    """
    choices = {"agent": agent, "env": env, "model": model, "update": update}
    as_given = nullcontext(settings or {})  # a user's class takes a frame as it is
    with as_given if callable(env) else frames_as_files(settings or {}) as with_paths:
        return _play(choices, with_paths, seed, rounds, device)


def _play(
    choices: Mapping[str, Choice], settings: Mapping[str, Any], seed: Any, rounds: int | None, device: str
) -> Played:
    settings = dict(settings)
    keep_rows = settings.pop("keep_rows", False)
    if not isinstance(keep_rows, bool):
        raise InputError(f"keep_rows={keep_rows}: should be True or False")
    config = run_config(compose(choices, settings) | {"rounds": rounds})
    seeds = dict.fromkeys(checked_seeds(seed if isinstance(seed, Iterable) else [seed]))
    packer, describer = Packer(Launcher({}), device), Describer()
    names = {group: getattr(choice, "__name__", Path(str(choice)).stem) for group, choice in choices.items()}
    with lent_generators(config):
        description = describer.describe(names, config)
        describer.check_budget(description, list(seeds))
    unused = [key for key in settings if key not in description.settings and key.startswith(AGENT_GROUPS)]
    for warning in [*describer.decisions, *describer.warnings, *(f"{key} changes nothing" for key in unused)]:
        warnings.warn(warning, stacklevel=3)

    rows, runs, frames, errors, policies = [], [], {}, [], {}
    lacking = why_no_policy(description)
    packs = packer.cut(Pack("", [PlannedRun(description, one) for one in seeds], {}, "", ""))
    waiting = [(pack, devices.choose(device, pack.round_work)) for pack in packs]
    while waiting:
        pack, place = waiting.pop(0)
        try:
            watched = WatchedGame(pack, describer.env(config), place)
            game = watched.game
            keeper = None if lacking else Keeper(game, describer.env(config), keep_rows)
            started = working_clock()
            watched.play()
        except UnshareableError as refusal:
            warnings.warn(notice_of(pack, refusal), stacklevel=3)
            waiting[:0] = [(part, place) for part in parts(pack, refusal)]
            continue
        outcomes = game.outcomes()
        seconds = (working_clock() - started) / len(pack.runs)
        for lane, (one, outcome) in enumerate(zip(pack.seeds, outcomes, strict=True)):
            name = f"{names['agent']}-{names['env']}-seed{one}"
            row = {"run": name, "agent": names["agent"], "env": names["env"], "seed": one, "status": "failed"}
            record = {"seed": one, "code": ""} | dict(outcome.findings)
            if outcome.error:
                errors.append((f"seed {one} failed: {outcome.error}", game.cause(lane)))
            else:
                totals = description.evaluation.totals(outcome.columns, description.data)
                row |= {"status": "finished", "seconds": seconds} | totals
                record["totals"], frames[name] = totals, pd.DataFrame(outcome.columns, copy=False)
                policies[name] = keeper.policy(lane, name, description) if keeper else str(lacking)
            rows.append(row)
            runs.append(StoredRun(None, name, description, str(row["status"]), record, outcome.columns))
    if not frames:
        message, cause = errors[0]  # a post-mortem debugger looks only at the last exception's frames
        raise RuntimeError(message).with_traceback(cause.__traceback__ if cause else None) from cause
    for message, _ in errors:
        warnings.warn(message, stacklevel=3)
    arm = single_arm_policy(game.env) if isinstance(game, OfflineGame) else None
    return Played(summary_frame(rows), rounds_frame(frames), description.data.arm_names, runs, policies, arm)


def compose(choices: Mapping[str, Choice], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The config that the command line would make of these choices and overrides."""
    names = {
        group: one for group, one in choices.items() if isinstance(one, str) and not one.endswith(".yaml")
    }
    config = copy.deepcopy(_built_in_presets(**names)) if len(names) == len(choices) else _presets(**choices)
    for group, choice in choices.items():
        if callable(choice):
            config[group]["_target_"] = choice
    conditions = {}
    for key, value in settings.items():
        group, _, name = key.partition(".")
        if group in CONDITION_KEYS:
            conditions[key] = value
            continue
        if group not in config or not (name in config[group] or callable(choices[group])):
            known = [f"{g}.{n}" for g in config for n in config[g] if n not in NOT_SETTINGS]
            raise InputError(
                f"{key}={value}: no such setting; there are {', '.join([*known, *USUAL.settings()])}"
            )
        config[group][name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return dict(config) | nested(conditions)


def _presets(**choices: Choice) -> Any:
    preferences.register()
    groups = OmegaConf.create({group: _preset(group, choice) for group, choice in choices.items()})
    return OmegaConf.to_container(groups, resolve=True)


_built_in_presets = cache(_presets)  # Reading them takes longer than a short run.


def _preset(group: str, choice: Choice) -> Any:
    if isinstance(choice, torch.nn.Module | Environment):
        raise InputError(f"{group}: should be the class {type(choice).__name__}, as each seed builds its own")
    if isinstance(choice, pd.DataFrame):
        raise InputError(
            f'{group}: give a frame as env="table" or "logged", settings={{"env.path": frame, ...}}'
        )
    if callable(choice):
        return with_defaults(group, {"_target_": choice}) | {"_target_": None}
    if str(choice).endswith(".yaml"):
        return _users_file(group, Path(choice).expanduser())
    files = {file.stem: file for file in sorted((CONF / group).glob("*.yaml"))}
    if not isinstance(choice, str) or choice not in files:
        raise InputError(f"{group}={choice}: should be one of {', '.join(files)}")
    return OmegaConf.load(files[choice])


def _users_file(group: str, path: Path) -> dict[str, Any]:
    try:
        node: Any = OmegaConf.to_container(OmegaConf.load(path))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{group}={path} cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(node, dict) or "defaults" in node:
        raise InputError(f"{group}={path}: should hold a _target_ and its settings, and no defaults list")
    return with_defaults(group, node)
