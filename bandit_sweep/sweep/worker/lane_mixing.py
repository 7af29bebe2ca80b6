"""Finds whether a user's toolkit agent lets the lanes of a pack affect each other, as `x / x.mean()` does.

One lane plays a few made-up rounds twice, between different neighbours. Its choices must have the same bits.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from bandit_sweep.config.build import build_agent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.toolkit import NeuralAgent

ROUNDS = 12
_SEEDS = (1, 0, 2), (3, 0, 4)
_MIDDLE = 1


def mixes_lanes(config: Mapping[str, Any], problem: Problem, device: torch.device) -> bool:
    try:
        first, second = (
            _middle_choices(config, problem, Lanes(one, device, kernels=False)) for one in _SEEDS
        )
        if _same(first, second):
            return False
        # If it does not even repeat itself, its neighbours are not to blame.
        return _same(first, _middle_choices(config, problem, Lanes(_SEEDS[0], device, kernels=False)))
    except Exception:  # Made-up rounds may not suit it. A real fault shows in the real ones.
        return False


def _middle_choices(config: Mapping[str, Any], problem: Problem, lanes: Lanes) -> list[Tensor]:
    shape = (problem.arms, problem.features) if problem.per_arm else problem.shape
    normals, coins, found = lanes.normal("env contexts"), lanes.coins("env rewards", 0.5), []
    with GlobalStream("lane mixing"):
        agent = build_agent(config)
        if isinstance(agent, NeuralAgent):  # It is to choose and to learn from the first round on.
            agent.training = dataclasses.replace(agent.training, initial_pulls=0, every=1, steps=1)
        agent.start(dataclasses.replace(problem, rounds=ROUNDS), lanes)
        with torch.inference_mode():
            for _ in range(ROUNDS):
                contexts = Contexts(normals(1, *shape).abs(), problem.per_arm)
                agent.draw()
                choice = agent.select(contexts)
                results = choice.arms, choice.scores, *choice.columns.values()
                found += [one[_MIDDLE].nan_to_num() for one in results if one is not None]
                agent.update(contexts, choice, coins(1).double())
    return found


def _same(one: list[Tensor], other: list[Tensor]) -> bool:
    return all(map(torch.equal, one, other))
