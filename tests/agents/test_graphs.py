"""Rounds replayed as a graph, with none of the agent's Python but its host steps, give the eager result."""

import pytest
import torch
from recorded_graph import RecordedGraph
from test_lane_settings import all_at_once
from torch import nn
from toys import AGENTS, KINDS, Toy, agent_of, assert_same_bits, column, game_of, resumed

from bandit_sweep.agents.greedy import Greedy
from bandit_sweep.core.contexts import Contexts
from bandit_sweep.engine.graphs import SWITCH, CudaGraph, graphs_for
from bandit_sweep.errors import InputError
from bandit_sweep.models import network
from bandit_sweep.toolkit import graph_rounds

CAPTURED = [agent for agent in AGENTS if type(agent_of(agent)).__module__ in graph_rounds.CAPTURED]
SMALL = {
    "model.width": 6,
    "update.steps": 2,
    "update.batch_size": 40,  # so that its random numbers are refilled on the way
    "update.every": 2,
    "update.dense_rounds": 0,
    "update.initial_pulls": 1,
    "update.decay_growth": 0.5,
}
NO_REVIEWS = {"agent.retry": False}  # Rounds near a review are eager, and a short game has few others.
SHORTER = {"rofu": {"agent.ascent_steps": 2}, "neural_ucb": NO_REVIEWS, "neural_ts": NO_REVIEWS}


def graphs_played(agent, env, settings, rounds, **options):
    """Compares a game that is replayed, and resumed half way, with an eager one."""
    graphs = []

    def new_graph(device):
        graphs.append(RecordedGraph())
        return graphs[-1]

    def make_game(new_graph=new_graph):
        game = game_of(agent, env, settings, (7, 5, 7), rounds, kernels=False, **options)
        game.new_graph = new_graph
        return game

    eager, replayed = make_game(None), resumed(make_game, rounds // 2 + 1)
    eager.play()
    assert column(replayed).shape == (3, rounds)
    for game in (eager, replayed):
        with torch.inference_mode():
            game.agent.draw()  # a round's own draws are no part of what lasts
    assert_same_bits(replayed, eager)
    return graphs


@pytest.mark.parametrize("agent", CAPTURED)
@pytest.mark.parametrize("rounds", [20, pytest.param(210, marks=pytest.mark.long)])
def test_replaying_one_rounds_operations_gives_the_eager_bits(agent, rounds):
    graphs = graphs_played(agent, KINDS["shared"], SMALL | SHORTER.get(agent, {}), rounds)
    kinds = 2 if hasattr(agent_of(agent), "training") else 1
    assert len(graphs) == 2 * kinds and sum(graph.replays for graph in graphs) >= rounds - 8


@pytest.mark.parametrize("agent", CAPTURED)
def test_so_it_does_in_padded_pools_with_lanes_that_differ_in_every_setting(agent):
    settings = all_at_once(agent, SMALL | SHORTER.get(agent, {}))
    graphs = graphs_played(agent, KINDS["per arm with padding"], settings, 14)
    assert all(graph.replays for graph in graphs) and graphs


@pytest.mark.parametrize(
    ("agent", "variant", "options"),
    [
        ("lints", {"agent.noise": "unknown"}, {}),
        ("neural_ts", {"agent.covariance": "full", "model.arms": "disjoint"}, {}),
        ("rofu", {"agent.option": 1, "agent.anchored": False, "agent.scaling": "rows"}, {}),
        ("bootstrap", {"update.optimizer": "rmsprop", "update.clip": 0.1, "update.initial_pulls": 0}, {}),
        ("greedy", {"update.optimizer": "sgd", "update.dense_rounds": 9, "update.every": 3}, {}),
        ("neural_ucb", {}, {"model": "ntk"}),
        ("bootstrap", {"update.window": 5}, {}),
    ],
    ids=str,
)
def test_so_it_does_with_other_settings(agent, variant, options):
    graphs = graphs_played(agent, KINDS["shared"], SMALL | SHORTER.get(agent, {}) | variant, 18, **options)
    assert sum(graph.replays for graph in graphs) >= 10


def test_so_it_does_between_the_retries_of_neglected_arms():
    graphs = graphs_played("neural_ucb", KINDS["shared"], SMALL, 70)
    assert 35 <= sum(graph.replays for graph in graphs) <= 52


class Mine(Greedy):
    def scores(self, contexts):
        return super().scores(contexts) + self.round * torch.arange(4) / 100


def linear(in_features, out_features):
    return nn.Linear(in_features, out_features)


@pytest.mark.parametrize(
    ("agent", "variant", "options"),
    [
        ("neural_linear", {}, {}),
        ("linucb", {"agent.discount": 0.9}, {}),
        ("neural_linucb", {"agent.rebuild": True}, {}),
        ("greedy", {"update.batch_size": None}, {}),
        ("greedy", {"agent._target_": Mine}, {}),
        ("greedy", {}, {"model": linear}),
    ],
)
def test_growing_shapes_and_users_code_stay_eager(agent, variant, options):
    settings = {"update.every": 2, "update.steps": 1, "update.initial_pulls": 0} | variant
    assert not graphs_played(agent, KINDS["shared"], settings, 6, **options)


def test_an_agent_that_reads_a_counter_outside_a_host_step_is_caught(monkeypatch):
    monkeypatch.setattr(graph_rounds, "CAPTURED", {Mine.__module__})
    with pytest.raises(AssertionError, match="not equal"):
        graphs_played("greedy", KINDS["shared"], SMALL | {"agent._target_": Mine}, 40)


def test_smaller_pools_are_played_between_replays_and_a_cache_may_forget():
    class Shrinking(Toy):
        def open(self, lanes, rounds):
            block = super().open(lanes, rounds)(0)

            def contexts(step):
                network._cached_indices.cache_clear()
                return Contexts(block.contexts(step).x[:, :, : 4 if step % 3 else 2], True)

            return lambda index: block._replace(contexts=contexts)

    graphs = graphs_played("neural_ucb", Shrinking(per_arm=True), SMALL, 24)
    assert 8 <= sum(graph.replays for graph in graphs) <= 16


def test_graphs_are_for_a_gpu_and_only_on_request(monkeypatch):
    cpu, cuda = torch.device("cpu"), torch.device("cuda:1")
    monkeypatch.delenv(SWITCH, raising=False)
    assert graphs_for(cuda) is None
    monkeypatch.setenv(SWITCH, "1")
    assert (graphs_for(cpu), graphs_for(cuda)) == (None, CudaGraph)
    monkeypatch.setenv(SWITCH, "yes")
    with pytest.raises(InputError, match="should be 0 or 1"):
        graphs_for(cuda)
