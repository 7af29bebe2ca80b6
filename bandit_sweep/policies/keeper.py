"""Takes each lane's policy out of a game."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cloudpickle

from bandit_sweep.config.build import target_of
from bandit_sweep.config.description import RunDescription
from bandit_sweep.core.spending import UNLIMITED
from bandit_sweep.core.state import State
from bandit_sweep.engine import Game
from bandit_sweep.engine.costed import CostedGame
from bandit_sweep.engine.replay import ReplayGame
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.errors import InputError
from bandit_sweep.models.network import Model
from bandit_sweep.models.training import Training
from bandit_sweep.policies.stored import StoredPolicy
from bandit_sweep.toolkit.base import LaneAgent

_BASES = {"agent": LaneAgent, "model": Model, "update": Training}


def why_no_policy(description: RunDescription) -> str | None:
    if not hasattr(target_of("env", description.config["env"]), "schema"):
        return (
            f"env={description.env} gives no policy: that takes a table or a log, as env=table and env=logged"
        )
    if getattr(target_of("agent", description.config["agent"]), "follows_proposals", False):
        return f"agent={description.agent} gives no policy: it only repeats another model's choices"
    if description.conditions.drift_every:
        return "drift.every gives no policy: what was learned is of rewards that the table does not have"
    return None


def keeps_policy(description: RunDescription, save_policy: bool) -> bool:
    return (save_policy or description.evaluation.keeps_policy) and not why_no_policy(description)


def names_no_users_code(config: Mapping[str, Any]) -> bool:
    """Whether building it calls only this package's agents and networks. Imports nothing else to find out."""
    for group, node in config.items():
        name = node["_target_"]
        if not (isinstance(name, str) and name.startswith(("bandit_sweep.agents.", "bandit_sweep.models."))):
            return False
        target = pkgutil.resolve_name(name)
        if not (isinstance(target, type) and issubclass(target, _BASES[group])):
            return False
    return True


class Keeper:
    """Made before the game is played."""

    def __init__(self, game: Game, env: Any, keep_rows: bool = False) -> None:
        self._game, self._env, self._keep_rows = game, env, keep_rows
        self._rows = env.schema.as_json()
        self._rewards = env.log.rewards if isinstance(env, LogEnvironment) else env.all_rewards()
        self.early: dict[int, State | str] = {}  # by lane: what it had learned when its log ran out
        if isinstance(game, ReplayGame):
            game.on_running_out = lambda lane: self.early.update({lane: self._learned(lane)})

    def carries_on(self, early: dict[int, State | str] | None) -> bool:
        """From a checkpoint's `early`. A replay that was begun without a keeper has to start again."""
        self.early.update(early or {})
        return early is not None or not isinstance(self._game, ReplayGame)

    def policy(self, lane: int, run: str, description: RunDescription) -> StoredPolicy | str:
        """The lane's policy, or why a user's class cannot be saved, which must not fail the run."""
        game, agent = self._game, self._game.agent
        learned = self.early.pop(lane, None) or self._learned(lane)
        if isinstance(learned, str):
            return learned
        config = {g: description.config[g] for g in _BASES if f"{g}._target_" in description.settings}
        try:
            built = config if names_no_users_code(config) else cloudpickle.dumps(config)
        except Exception as error:
            return f"its settings cannot be pickled ({error})"
        stored = StoredPolicy.of(
            agent.policy_problem(len(self._rows["arm_names"])),
            game.reward_scale,
            self._rewards,
            run=run,
            config=built,
            seed=game.lanes.seeds[lane],
            rows=self._rows,
            learned=learned,
            reads_rows=self._keep_rows,
        )
        try:
            return stored if description.spending == UNLIMITED else self._priced(stored, lane)
        except Exception as error:
            return str(error) if isinstance(error, InputError) else f"its price cannot be found ({error!r})"

    def _priced(self, stored: StoredPolicy, lane: int) -> StoredPolicy:
        """The imports load pandas, which a run without policies is spared."""
        from bandit_sweep.policies.pricing import Pricing
        from bandit_sweep.policies.served_agent import ServedAgent, restored_agent

        game = self._game
        assert isinstance(game, CostedGame) and game.pacer
        (weight, budget), (low, high) = game.spendings[lane], game.reward_scale or (0, 1)
        costs = game.pacer.costs.export(lane, len(game.lanes))
        pricing = Pricing.without_budget(weight / (high - low), game.pacer.charges_the_weight, costs)
        stored = replace(stored, pricing=pricing)
        if budget is None:
            return stored
        served = ServedAgent(restored_agent(stored), self._env.schema, {}, stored.pricing)
        assert served.pricing
        with served.lent_generators():
            served.pricing.keep_to(budget, self._env.rows, bool(served.schema.offered))
        return replace(stored, pricing=served.pricing.as_json())

    def _learned(self, lane: int) -> State | str:
        try:
            return self._game.agent.export(lane)
        except Exception as error:
            return f"its agent cannot be saved ({error})"
