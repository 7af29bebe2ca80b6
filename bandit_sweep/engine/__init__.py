"""Plays a pack: one agent against one environment, with a lane for each run."""

from bandit_sweep.core.conditions import USUAL, Conditions
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine.game import Game, Outcome
from bandit_sweep.engine.live import LiveGame
from bandit_sweep.engine.offline import OfflineGame
from bandit_sweep.engine.replay import ReplayGame
from bandit_sweep.envs.shared.base import Environment, LiveEnvironment
from bandit_sweep.envs.shared.log import LogEnvironment
from bandit_sweep.toolkit.base import LaneAgent

__all__ = ["Game", "Outcome", "new_game"]


def new_game(
    agent: LaneAgent, env: Environment, lanes: Lanes, rounds: int | None, conditions: Conditions = USUAL
) -> Game:
    if isinstance(env, LogEnvironment) and env.evaluation == "offline":
        return OfflineGame(agent, env, lanes, rounds)
    if isinstance(env, LogEnvironment):
        return ReplayGame(agent, env, lanes, rounds, conditions=conditions)
    assert isinstance(env, LiveEnvironment)
    return LiveGame(agent, env, lanes, rounds, conditions)
