"""Plays a pack: one agent against one environment, with a lane for each run."""

from collections.abc import Callable, Sequence

from bandit_sweep.core.conditions import USUAL, Conditions
from bandit_sweep.core.evaluations import EVALUATIONS, LIVE, OFFLINE, REPLAY, Evaluation
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.core.spending import UNLIMITED, Spending
from bandit_sweep.engine.costed import CostedGame
from bandit_sweep.engine.game import Game, Outcome
from bandit_sweep.engine.live import LiveGame
from bandit_sweep.engine.offline import OfflineGame
from bandit_sweep.engine.replay import ReplayGame
from bandit_sweep.envs.shared.base import Environment, LiveEnvironment
from bandit_sweep.toolkit.base import LaneAgent

__all__ = ["Game", "Outcome", "new_game"]

_GAMES: dict[Evaluation, Callable[..., Game]] = {LIVE: LiveGame, REPLAY: ReplayGame, OFFLINE: OfflineGame}


def new_game(
    agent: LaneAgent,
    env: Environment,
    lanes: Lanes,
    rounds: int | None,
    conditions: Conditions = USUAL,
    spendings: Sequence[Spending] = (),
) -> Game:
    """`spendings` are the lanes' budgets and weights, which count only if the environment has costs."""
    if isinstance(env, LiveEnvironment) and env.describe().has_costs:
        return CostedGame(agent, env, lanes, rounds, conditions, spendings or [UNLIMITED] * len(lanes))
    return _GAMES[EVALUATIONS[env.evaluation]](agent, env, lanes, rounds, conditions=conditions)
