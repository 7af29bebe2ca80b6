"""Sets up a pack's game, for a job and for `bandit_sweep.run`."""

import torch

from bandit_sweep.config.build import build_agent_for_lanes
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import Game, new_game
from bandit_sweep.envs.shared.base import Environment
from bandit_sweep.results.plan import Pack


def game_of(pack: Pack, env: Environment, device: torch.device) -> Game:
    agent = build_agent_for_lanes([run.description.config for run in pack.runs], device)
    return new_game(agent, env, Lanes(tuple(pack.seeds), device), pack.first.rounds, pack.first.conditions)
