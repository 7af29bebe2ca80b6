"""How each kind of agent learns from a whole log at once.

Any agent can take the rows one by one, as if they were rounds. Built-in ones have quicker ways, registered
here by class. Each is a generator, which yields wherever the game may pause.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch

import torch

from bandit_sweep.agents.auto import Auto
from bandit_sweep.agents.ee_net import EENet
from bandit_sweep.agents.neural_linear import NeuralLinear
from bandit_sweep.agents.shared.base import Choice, LaneAgent
from bandit_sweep.agents.shared.bulk import Rows, fit_network, fit_ridge, misled, store
from bandit_sweep.agents.shared.last_layer import LastLayerAgent
from bandit_sweep.agents.shared.linear import LinearAgent
from bandit_sweep.agents.shared.neural import NeuralAgent
from bandit_sweep.agents.shared.neural_tangent import NeuralTangentAgent
from bandit_sweep.agents.shared.trees import TreeAgent
from bandit_sweep.agents.uniform import Uniform
from bandit_sweep.agents.vw import VowpalWabbit
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.engine.study_auto import study_auto
from bandit_sweep.models.history import History
from bandit_sweep.models.network import in_order

_GRADIENTS = 2000  # rows that stand for all in a neural tangent's covariance
_EXPLORER_FITS = 500


def study(agent: LaneAgent, rows: Rows) -> Iterator[None]:
    """Teach a newly started agent. One that forgets, or that a user wrote, depends on the rows' order."""
    forgets = getattr(agent, "fading", None) or (isinstance(agent, NeuralAgent) and agent.training.window)
    own_class = not type(agent).__module__.startswith("bandit_sweep.agents.")
    if forgets or own_class:
        yield from one_by_one(agent, rows)
        return
    yield from in_bulk(agent, rows)
    agent.round = len(rows)
    weighted = (
        isinstance(agent, LinearAgent | NeuralAgent) and rows.propensities.min() < rows.propensities.max()
    )
    if weighted and (again := misled(agent, rows)).any():  # the other lanes come to the same fit as before
        agent.start(agent.problem, agent.lanes)
        yield from in_bulk(agent, replace(rows, skew_power=torch.where(again, 1.0, rows.skew_power)))
        agent.round = len(rows)


def one_by_one(agent: LaneAgent, rows: Rows) -> Iterator[None]:
    for row, contexts in _each(rows):
        agent.draw()
        agent.update(contexts, rows.arms[:, row], rows.rewards[:, row])
        yield


in_bulk = singledispatch(one_by_one)
in_bulk.register(Auto, study_auto)


@in_bulk.register
def _nothing(agent: Uniform, rows: Rows) -> Iterator[None]:
    yield


@in_bulk.register
def _linear(agent: LinearAgent, rows: Rows) -> Iterator[None]:
    yield from fit_ridge(agent.ridge, rows, rows.played)


@in_bulk.register
def _neural(agent: NeuralAgent, rows: Rows) -> Iterator[None]:
    """Whatever else an agent keeps of a row, it takes in afterwards, with its fits switched off."""
    if type(agent).learn is NeuralAgent.learn:
        yield from _only_the_network(agent, rows)
        return
    yield from fit_network(agent, rows, store(History(agent.problem, agent.lanes), rows))
    usual, agent.training = agent.training, copy.copy(agent.training)
    agent.training.dense_rounds, agent.training.every = 0, len(rows) + 1
    for part in rows.parts():
        for row, x in enumerate(rows.played(part).split(1, 1), part.start):
            agent.round += 1
            agent.learn(x, rows.arms[:, row : row + 1], rows.rewards[:, row : row + 1])
        yield
    agent.training = usual


@in_bulk.register
def _tangent(agent: NeuralTangentAgent, rows: Rows) -> Iterator[None]:
    yield from _only_the_network(agent, rows)
    sample = range(0, len(rows), math.ceil(len(rows) / _GRADIENTS))
    for row in (slice(start, start + 1) for start in sample):
        arm, x = rows.arms[:, row], agent.history.x[:, row]
        gradient = agent.network.gradient(agent.params, in_order(x, arm)) * (len(rows) / len(sample)) ** 0.5
        if agent.covariance == "full":
            agent.ridge.add(gradient[:, None], arm, rows.rewards[:, row])
        else:
            agent.precision.addcmul_(gradient, gradient)


@in_bulk.register
def _last_layer(agent: LastLayerAgent, rows: Rows) -> Iterator[None]:
    yield from (_only_the_network if type(agent) is NeuralLinear else _neural)(agent, rows)
    yield from fit_ridge(
        agent.ridge, rows, lambda part: agent.row_features(in_order(rows.played(part), rows.arms[:, part]))
    )


@in_bulk.register
def _ee_net(agent: EENet, rows: Rows) -> Iterator[None]:
    yield from _neural(agent, rows)
    for _ in range(_EXPLORER_FITS):
        agent.explorer.fit(agent.shortfalls.batch(agent.training_batch().rows), len(rows))


@in_bulk.register
def _trees(agent: TreeAgent, rows: Rows) -> Iterator[None]:
    x = store(agent.history, rows).x[:, : len(rows)]
    agent.ensemble.regrow(agent._inputs(x, rows.arms), rows.rewards.numpy(force=True))
    yield


@in_bulk.register
def _vowpal_wabbit(agent: VowpalWabbit, rows: Rows) -> Iterator[None]:
    """It weights a reward by the chance that its arm had, which here is the logging policy's."""
    for row, contexts in _each(rows):
        choice = Choice(rows.arms[:, row], torch.empty(0), {"propensity": rows.propensities[:, row]})
        agent.update_late(contexts, choice, rows.rewards[:, row])
        yield


def _only_the_network(agent: NeuralAgent, rows: Rows) -> Iterator[None]:
    return fit_network(agent, rows, store(agent.history, rows))


def _each(rows: Rows) -> Iterator[tuple[slice, Contexts]]:
    for row in (slice(start, start + 1) for start in range(len(rows))):
        yield row, rows.contexts(row)
