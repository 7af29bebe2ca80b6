"""Checks a config against its data and describes its run, for the command and for `bandit_sweep.run`."""

import functools
import json
from collections.abc import Mapping, Sequence

from bandit_sweep.config.build import build_agent, build_env, used_settings
from bandit_sweep.config.costs import estimate, offline_bytes
from bandit_sweep.config.description import SCALE_CONTEXTS, Cost, RunDescription
from bandit_sweep.config.keys import CONDITION_KEYS, Config, flat, patched
from bandit_sweep.config.names import name_of
from bandit_sweep.core.conditions import Conditions
from bandit_sweep.core.contexts import Problem
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.evaluations import EVALUATIONS, OFFLINE
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.core.settings import AbsolutePath
from bandit_sweep.custom.adapter import Adapter
from bandit_sweep.custom.environment_adapter import EnvironmentAdapter
from bandit_sweep.engine.ledger import LeastBudget, Ledger, check_size
from bandit_sweep.envs.shared.base import Environment, LiveEnvironment
from bandit_sweep.errors import InputError, TooManyRoundsError
from bandit_sweep.models.module import ModuleModel
from bandit_sweep.toolkit.inspection import misspelt_methods

_RECORD_BYTES = 100  # what a round's results take in memory, with their copies for a checkpoint
_EASILY = 3  # A budget of so many times one seed's least is taken to suit the others.


class Describer:
    """Loads each environment once, however many runs play it, and gathers what the user should be told."""

    def __init__(self) -> None:
        self._envs: dict[str, Environment] = {}
        self._loaded = functools.cache(self._load)
        self._least_budgets: dict[str, LeastBudget] = {}
        self._tried_modules: set[tuple[str, Problem]] = set()
        self.notes: dict[str, None] = {}  # ordered sets
        self.decisions: dict[str, None] = {}
        self.warnings: dict[str, None] = {}

    def env(self, config: Config) -> Environment:
        key = repr(config["env"])
        if key not in self._envs:
            self._envs[key] = build_env(config)
        return self._envs[key]

    def describe(
        self, choices: Mapping[str, str], config: Config, tuned: Sequence[str] = ()
    ) -> RunDescription:
        """`choices` names what was chosen from each config group."""
        env, agent = self.env(config), build_agent(config)
        conditions = Conditions.of(dict(flat({key: config[key] for key in CONDITION_KEYS if key in config})))
        evaluation = EVALUATIONS[env.evaluation]
        for key, value in conditions.unusual().items():
            if reason := evaluation.refused_conditions.get(key):
                raise InputError(f"{key}={json.dumps(value)}: env={choices['env']} {reason}")
        try:
            problem, data = self._loaded(env, config["rounds"])
        except TooManyRoundsError as error:  # `rounds` holds for every environment, so say which one
            raise InputError(f"{error} (env={choices['env']})") from None
        if env.scales_contexts():
            self._tell_of_contexts(choices, agent.scaled_contexts)
            if agent.scaled_contexts:
                problem, _ = self._loaded(env.with_scaled_contexts(), config["rounds"])
        try:
            agent.check(problem)
            if isinstance(model := getattr(agent, "model", None), ModuleModel):
                self._check_module(config, model, problem)
        except InputError as error:
            raise InputError(f"agent={choices['agent']} on env={choices['env']}: {error}") from None
        self.warnings |= dict.fromkeys([*agent.warnings(problem), *misspelt_methods(type(agent))])
        columns = dict(evaluation.columns)
        if isinstance(env, LiveEnvironment):
            columns |= env.further_columns()
            self._check_live(conditions, env, problem, choices["env"])
            config = config | {"rounds": problem.rounds}
        if scale := env.reward_scale():
            self._tell_of(scale, choices["agent"], agent.scaled_rewards)

        paths = {f"env.{name}": str(path) for name, path in vars(env).items() if type(path) is AbsolutePath}
        for key, path in paths.items():
            config = patched(config, key, path)
        used = used_settings(config, agent, env, problem)
        used |= {k: v for k, v in conditions.settings().items() if k not in evaluation.refused_conditions}
        if isinstance(env, EnvironmentAdapter):
            used[SCALE_CONTEXTS] = env.scales_contexts() or used.get(SCALE_CONTEXTS, False)
        used["diagnostics"] = conditions.diagnostics  # which every run's record states
        settings = json.loads(json.dumps(used, default=str, skipkeys=True))  # `run` may be given any object
        memory, work = estimate(agent, problem)
        live_bytes = memory + _engine_bytes(problem, conditions)
        built = {"agent": agent, "env": env}
        users = {group for group, one in built.items() if isinstance(one, Adapter | EnvironmentAdapter)}
        return RunDescription(
            name=name_of(choices, settings, data.checksum, config["rounds"], users),
            agent=choices["agent"],
            env=choices["env"],
            presets={group: choices[group] for group in ("model", "update")},
            config=config,
            settings=settings,
            paths=paths,
            tuned=[key for key in tuned if key in settings],
            data=data,
            evaluation=evaluation,
            columns=columns,
            horizon=int(problem.rounds),
            cost=Cost(
                lane_work=float(work),
                lane_bytes=int(offline_bytes(agent, problem) if evaluation is OFFLINE else live_bytes),
                resident_bytes=int(env.resident_bytes()),
            ),
        )

    def check_budget(self, run: RunDescription, seeds: Sequence[int]) -> None:
        """Refuses one that the cheapest arm could not keep. Seeds are checked until one keeps it easily."""
        env, budget = self.env(run.config), run.spending.budget
        if budget is None or not isinstance(env, LiveEnvironment):
            return
        if isinstance(build_agent(run.config), Adapter):
            self.warnings[
                f"agent={run.agent} has no scores to put a price on, so it keeps a budget only by being "
                "offered the arms that it can afford. That may earn less than a toolkit agent would"
            ] = None
        shared = {key: value for key, value in run.settings.items() if key.startswith("env.")}
        rounds = [
            run.data.checksum,
            run.horizon,
            run.conditions.drift_every,
            shared | dict.fromkeys(env.lane_keys()),
        ]
        for seed in seeds:
            if (key := repr([rounds, seed])) not in self._least_budgets:
                ledger = Ledger(env, self._loaded(env, run.rounds)[0], seed, run.conditions.drift_every)
                self._least_budgets[key] = ledger.least_budget
            if reason := self._least_budgets[key].why_not(budget):
                under = f" under seed {seed}" if run.horizon != run.data.rows else ""
                raise InputError(f"{reason}{under} (env={run.env})")
            if budget > _EASILY * self._least_budgets[key].cost:
                break

    def _load(self, env: Environment, rounds: int | None) -> tuple[Problem, DataDescription]:
        loaded = env.problem(rounds), env.describe()
        self.notes |= dict.fromkeys(env.notes())
        self.decisions |= dict.fromkeys(env.decisions())
        if isinstance(env, LiveEnvironment) and loaded[0].rounds < (rounds or 0):
            self.notes[f"A table with fewer rows than rounds={rounds} plays each of them once."] = None
        self.warnings |= dict.fromkeys(env.warnings())
        return loaded

    def _check_module(self, config: Config, model: ModuleModel, problem: Problem) -> None:
        """The agents and the trials that have the same module need only one check of it."""
        if (key := (repr(config["model"]), problem)) not in self._tried_modules:
            model.check_for_launch(problem)
            self._tried_modules.add(key)

    def _check_live(self, conditions: Conditions, env: LiveEnvironment, problem: Problem, name: str) -> None:
        delay, batch, every, _ = conditions
        if env.describe().has_costs:
            check_size(problem)
        if every and (reason := env.why_no_drift(problem)):
            raise InputError(f"drift.every={every}: env={name} cannot drift, as {reason}")
        if every and every >= problem.rounds:
            self.warnings[f"drift.every={every} with {problem.rounds} rounds: nothing changes"] = None
        if conditions.holds_back and (delay // batch + 1) * batch >= problem.rounds:  # the first handover
            keys = f"feedback.delay={delay} feedback.batch={batch}"
            self.warnings[f"{keys} with {problem.rounds} rounds: no reward arrives in time to be used"] = None

    def _tell_of(self, scale: RewardScale, agent: str, scaled: bool) -> None:
        if not scaled:
            self.notes[f"agent={agent} sees unscaled rewards: its class lacks scaled_rewards = True."] = None
            return
        usual = f"{scale.low:.10g} to {scale.high:.10g}"
        self.notes[f"Built-in agents see rewards of {usual} as 0 to 1. Results are in your units."] = None

    def _tell_of_contexts(self, choices: Mapping[str, str], scaled: bool) -> None:
        agent, env = choices["agent"], choices["env"]
        if scaled:
            note = f"Built-in agents see the contexts of env={env} scaled, as they are not of unit size."
        else:
            note = f"agent={agent} sees unscaled contexts: its class lacks scaled_contexts = True."
        self.notes[note] = None


def _engine_bytes(problem: Problem, conditions: Conditions) -> int:
    """For one lane: the results, and the rounds in flight."""
    in_flight = min(conditions.delay + conditions.batch - 1, problem.rounds)
    contexts = 4 * problem.features * (problem.arms if problem.per_arm else 1)
    return _RECORD_BYTES * problem.rounds + in_flight * (contexts + 8 * problem.arms + _RECORD_BYTES)
