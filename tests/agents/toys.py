"""Small problems with every kind of context, and short ways to build and play an agent."""

import copy
import functools
import io
import math

import numpy as np
import torch

from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_agent, build_agent_for_lanes
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.conditions import USUAL
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.datasets import DataDescription
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.engine import new_game
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, Block, LiveEnvironment
from bandit_sweep.toolkit import Choice

AGENTS = sorted(file.stem for file in (CONF / "agent").glob("*.yaml") if file.stem != "proposed")
CPU = torch.device("cpu")


class Toy(LiveEnvironment):
    """Linear rewards. No two of the lanes (2 or 3), arms and features are equal in number."""

    def __init__(self, per_arm=False, masked=False, shape=(6,), arms=4, poisoned=None):
        self.per_arm, self.masked, self.shape, self.arms, self.poisoned = (
            per_arm,
            masked,
            shape,
            arms,
            poisoned,
        )

    def problem(self, rounds):
        return Problem(self.arms, self.shape, self.per_arm, rounds)

    def describe(self):
        return DataDescription("", "none")

    def open(self, lanes, rounds):
        size = math.prod(self.shape)
        weights = lanes.put(
            np.random.default_rng(0).normal(size=(1 if self.per_arm else self.arms, size)) / size**0.5
        )

        def block(index):
            def draw(purpose, sample):
                return lanes.draw(purpose, sample, index)[:, : rounds - index * BLOCK_ROUNDS]

            x = draw(
                "env x", lambda rng: rng.normal(size=(BLOCK_ROUNDS, self.arms if self.per_arm else 1, size))
            )
            means = (x * weights).sum(3)
            rewards = means + draw("env noise", lambda rng: rng.normal(0, 0.1, (BLOCK_ROUNDS, self.arms)))
            if self.poisoned in lanes.seeds:
                rewards[lanes.seeds.index(self.poisoned), 5] = torch.nan
            mask = None
            if self.masked:
                coins = draw("env pool", lambda rng: rng.random((BLOCK_ROUNDS, self.arms)))
                mask = (coins > 0.4) | (coins == coins.amax(2, keepdim=True))
                means = means.where(mask, -torch.inf)
            x = x.float() if self.per_arm else x.float().view(*x.shape[:2], *self.shape)

            def contexts(step):
                return Contexts(x[:, step, None], self.per_arm, None if mask is None else mask[:, step, None])

            return Block(contexts, means, rewards)

        return block


KINDS = {
    "shared": Toy(),
    "shared with a pool": Toy(masked=True),
    "images": Toy(shape=(2, 3, 3)),
    "per arm": Toy(per_arm=True),
    "per arm with padding": Toy(per_arm=True, masked=True),
}


def config_of(agent, settings=None, model="mlp", update="adam"):
    config = copy.deepcopy(_composed(agent, model, update))
    for key, value in (settings or {}).items():
        group, name = key.split(".")
        config[group][name] = value
    return config


@functools.cache
def _composed(agent, model, update):
    small_trees = {"agent.trees": 4, "agent.lr": 0.6, "agent.leaves": 12, "agent.random_rounds": 10}
    cheaper = small_trees if "tree_" in str(agent) else {}
    return compose({"agent": agent, "env": "linear", "model": model, "update": update}, cheaper)


def agent_of(agent, settings=None, **presets):
    return build_agent(config_of(agent, settings, **presets))


def game_of(
    agent,
    env,
    settings=None,
    seeds=(0, 1),
    rounds=30,
    model="mlp",
    update="adam",
    device=CPU,
    conditions=USUAL,
    **lanes,
):
    """`settings` may be a list, with an entry for each lane."""
    each = settings if isinstance(settings, list) else [settings]
    player = build_agent_for_lanes([config_of(agent, one, model, update) for one in each], device)
    player.check(env.problem(rounds))
    return new_game(player, env, Lanes(tuple(seeds), device, **lanes), rounds, conditions)


def played(*arguments, **options):
    game = game_of(*arguments, **options)
    game.play()
    return game


def column(game, name="arm"):
    outcomes = game.outcomes()
    assert [outcome.error for outcome in outcomes] == [None] * len(outcomes)
    return np.stack([outcome.columns[name] for outcome in outcomes])


def resumed(make_game, stop):
    """A game stopped at round `stop`, saved, loaded into a new one, and finished."""
    first, second, file = make_game(), make_game(), io.BytesIO()
    first.play(lambda: first.round == stop)
    assert first.round == stop and not first.done
    torch.save(first.state_dict(), file)
    file.seek(0)
    second.load_state_dict(torch.load(file, weights_only=True))
    second.play()
    return second


def assert_same_bits(one, other):
    torch.testing.assert_close(
        tensors_in(one.state_dict()), tensors_in(other.state_dict()), rtol=0, atol=0, equal_nan=True
    )


def tensors_in(state):
    """The tensors of a nested state, by path."""
    if isinstance(state, dict | list):
        items = state.items() if isinstance(state, dict) else enumerate(state)
        return {f"{key}/{path}": tensor for key, value in items for path, tensor in tensors_in(value).items()}
    return {"": state.clone()} if isinstance(state, torch.Tensor) else {}


def taught_on(name, settings, x, y, arms=None, lanes=1, kernels=True):
    """An agent of four arms whose every lane has seen (x, y): on `arms`, or as per-arm contexts."""
    agent = agent_of(name, settings)
    agent.start(
        Problem(4, x.shape[1:], arms is None, len(x)), Lanes(tuple(range(lanes)), CPU, kernels=kernels)
    )
    for index, (row, reward) in enumerate(zip(torch.tensor(x).float(), torch.tensor(y), strict=True)):
        contexts = Contexts(row.expand(lanes, 1, *([4] if arms is None else []), -1), arms is None)
        agent.draw()
        choice = Choice.from_log(torch.full((lanes, 1), 0 if arms is None else arms[index]))
        agent.update(contexts, choice, reward.expand(lanes, 1))
    agent.draw()
    return agent
