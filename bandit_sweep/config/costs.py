"""Estimates of one lane's memory and arithmetic, by which runs are packed and given a device.

An agent has the estimate of its nearest base. One that is too low costs time or memory, never a result.
"""

from dataclasses import replace

from bandit_sweep.agents.auto import Auto
from bandit_sweep.agents.auto.clustered import CLUSTERS
from bandit_sweep.agents.bootstrap import Bootstrap
from bandit_sweep.agents.dropout import Dropout
from bandit_sweep.agents.ee_net import EENet
from bandit_sweep.agents.ensemble_plus_plus import EnsemblePlusPlus
from bandit_sweep.agents.neural_linear_lm import NeuralLinearLM
from bandit_sweep.agents.param_noise import PROBES, ParamNoise
from bandit_sweep.agents.rofu import ROFU
from bandit_sweep.agents.vw import VowpalWabbit
from bandit_sweep.core.contexts import Problem
from bandit_sweep.custom.adapter import Adapter
from bandit_sweep.models.neighbours import searched_rows
from bandit_sweep.models.sketch import sketched_size
from bandit_sweep.toolkit import (
    KernelAgent,
    LaneAgent,
    LastLayerAgent,
    LinearAgent,
    NeuralAgent,
    NeuralTangentAgent,
    TreeAgent,
)
from bandit_sweep.toolkit.logged_rows import PART_ROWS

Estimate = tuple[float, float]  # peak bytes, and multiply-adds a round

_EVENT_BYTES = 360  # for the arrays of an offline run
_HOST_WORK = 3e5  # too little for `device=auto` to choose a GPU, for which each round would have to wait


def offline_bytes(agent: LaneAgent, problem: Problem) -> float:
    """Two agents, and the events' arrays. Beside a network, rows are taken a part at a time."""
    own = estimate(agent, problem)[0]
    if isinstance(agent, NeuralAgent):
        own = min(own, _network(agent, problem)[0] + estimate(agent, replace(problem, rounds=PART_ROWS))[0])
    return 2 * own + _EVENT_BYTES * problem.rounds


def estimate(agent: LaneAgent, problem: Problem) -> Estimate:
    rounds, arms, groups, size = problem.rounds, problem.arms, problem.regressions, problem.features
    match agent:
        case NeuralAgent():
            return _neural(agent, problem)
        case Adapter(learner=NeuralAgent() as learner):
            return _neural(learner, problem)[0], 0
        case LinearAgent():
            memory, work = _ridge_bytes(groups, size), (arms + 3) * size**2
            return (memory, work) if agent.discount == 1 else (6 * memory, work + groups * size**3)
        case KernelAgent(budget=budget):
            return 8 * (groups + 1) * budget * (2 * budget + size), (arms + 4) * budget * (budget + size)
        case TreeAgent():
            inputs = size + (0 if problem.per_arm else arms)
            return 8 * rounds * (inputs + 3) + 52 * agent.trees * agent.leaves, _HOST_WORK
        case VowpalWabbit():  # It holds a table of weights, and its examples as text, with their copies.
            numbers = size * (arms if problem.per_arm else 1)
            return 2**25 + rounds * (45 * numbers + 100 * arms), _HOST_WORK
    return 0, 0


def _neural(agent: NeuralAgent, problem: Problem) -> Estimate:
    """The network and its history, and what the agent keeps and computes beside them."""
    network, (memory, work) = agent.model.network(problem), _network(agent, problem)
    rounds, arms, batch = problem.rounds, problem.arms, agent.batch_size(problem.rounds)
    match agent:
        case NeuralTangentAgent(covariance="full"):
            memory += _ridge_bytes(0, network.size)
            work += (arms + 3) * network.size**2
        case LastLayerAgent():
            rows = min(rounds, agent.history_limit() or rounds) if agent.rebuilds else 0
            if isinstance(agent, NeuralLinearLM):
                rows *= 2 * (2 + agent.matching_steps)
            memory += rows * (4 * network.row_floats + 8 * (network.outputs + 2) * network.width)
            memory += 4 * _ridge_bytes(network.outputs, network.width) + 4 * rounds * network.width
            work += rows / 2 * (network.row_work + 2 * network.width**2) / agent.training.every
        case Auto():
            groups, size = problem.regressions, sketched_size(problem)
            memory += 6 * _ridge_bytes(groups + 1, size) + 40 * rounds * (size + groups)
            work += searched_rows(problem.features) * problem.features + (arms + 10) * size**2
            memory += 2 * _ridge_bytes(groups + 1, CLUSTERS) + 16 * rounds * CLUSTERS
        case Bootstrap():
            memory += (agent.members - 1) * (memory - 4 * rounds * problem.features)  # They share the rows.
            work *= agent.members
        case Dropout():
            memory += 24 * agent.training.steps * batch * network.droppable_units
        case EENet():
            model, gradients = agent.second(problem)
            memory += 12 * arms * network.size + 4 * rounds * (agent.gradient_size + 3)
            work += 4 * arms * network.size + _network(replace(agent, model=model), gradients)[1]
        case EnsemblePlusPlus():
            memory += agent.index_size * (48 * network.outputs * network.width + 8 * rounds)
        case ParamNoise():
            memory += 4 * PROBES * arms * network.row_floats
        case ROFU():
            memory += 4 * arms * (5 * network.size + batch * network.row_floats)
            work += arms * agent.ascent_steps * _step_work(agent, problem)
    return memory, work


def _network(agent: NeuralAgent, problem: Problem) -> Estimate:
    network, training = agent.model.network(problem), agent.training
    history = 4 * problem.rounds * (problem.features + 3)
    scoring = 4 * problem.arms * (network.row_floats + network.size)
    batch = agent.batch_size(problem.rounds) * (network.row_floats + 8 * training.steps)
    work = training.steps * _step_work(agent, problem) / training.every + problem.arms * network.row_work
    return history + scoring + 4 * (8 * network.size + batch), work


def _step_work(agent: NeuralAgent, problem: Problem) -> int:
    network = agent.model.network(problem)
    return 3 * agent.batch_size(problem.rounds // 2) * network.row_work + 8 * network.size


def _ridge_bytes(groups: int, features: int) -> int:
    return 8 * (groups + 1) * features**2
