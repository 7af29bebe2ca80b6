"""The limits of a user's environment and of a network. No test here holds anything of the size it names."""

import copy

import numpy as np
import pytest
from sweeping import refused
from torch import nn

import bandit_sweep
from bandit_sweep.api.run import compose
from bandit_sweep.config.build import build_agent, build_env
from bandit_sweep.core.contexts import Problem
from bandit_sweep.errors import InputError
from bandit_sweep.models import size_limits


def network_on(problem, model, **options):
    groups = {"agent": "greedy", "env": "linear", "model": model, "update": "adam"}
    config = compose(groups, {f"model.{key}": value for key, value in options.items()})
    return build_agent(config).model.network(problem)


class Sized(bandit_sweep.Environment):
    """Its context has `shape` from round `start` on."""

    def __init__(self, shape, arms, start=0, max_arms=None):
        self.shape, self.arms, self.start, self.max_arms = shape, arms, start, max_arms

    def round(self, t, rng):
        shape, arms = (self.shape, self.arms) if t >= self.start else ((2, self.shape[1]), 2)
        return np.broadcast_to(1.0, shape), np.broadcast_to(0.0, arms), np.broadcast_to(0.0, arms)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": [5], "arms": 100_000}, "100,000 arms: the limit is 25,000"),
        ({"shape": [10**9, 5], "arms": 10**9}, "1,000,000,000 arms: the limit is 25,000"),
        ({"shape": [3, 10**5, 10**5], "arms": 2}, "30,000,000,000 features: the limit is 1,000,000"),
        ({"shape": [10**4, 10**6], "arms": 10**4}, "1,000,000 features each: the limit is 50,000,000"),
        ({"shape": [10**5, 5], "arms": 10**5, "start": 900}, "round 9.*the limit is 25,000"),
        ({"shape": [3, 5], "arms": 3, "max_arms": 10**9}, "max_arms.*the limit is 25,000"),
    ],
)
def test_an_environment_past_a_limit_is_refused_before_any_run(settings, message):
    with pytest.raises(InputError, match=message):
        bandit_sweep.run("uniform", Sized, settings={f"env.{key}": value for key, value in settings.items()})


@pytest.mark.parametrize(("shape", "arms"), [([4096], 10_000), ([10_000, 20], 10_000), ([3, 224, 224], 2)])
def test_an_environment_that_people_bring_is_not(shape, arms):
    env = build_env({"env": {"_target_": Sized, "shape": shape, "arms": arms, "max_arms": arms}})
    assert env.problem(1).arms == arms


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("model.hidden_layers=10000000", "model.hidden_layers=10000000: the limit is 1,000"),
        ("model=ntk model.width=1000000", "model.width=1000000: the limit is 65,536"),
        ("model.width=30000 model.hidden_layers=3", "parameters, and the limit is 500,000,000"),
        ("model.width=4096 model.hidden_layers=2 agent.covariance=full", "for one run, and this machine has"),
    ],
)
def test_the_command_refuses_a_network_past_a_limit(sweep, lab, keys, message):
    assert message in refused(sweep("agent=neural_ucb", "env=wheel", "device=cpu", *keys.split()))
    assert not (lab / "out").exists()


@pytest.mark.parametrize(("width", "layers"), [(4096, 20), (256, 100)])
def test_a_network_that_people_bring_is_within_the_limits(width, layers):
    network = network_on(Problem(10, (4096,), False, 10), "mlp", width=width, hidden_layers=layers)
    assert network.size > (layers - 1) * width**2


def stacked(in_features, out_features, width, layers, copied=False, discarded=0):
    first = nn.Linear(in_features, width)
    for _ in range(discarded):
        nn.Linear(width, width)
    one = nn.Linear(width, width)
    rest = [copy.deepcopy(one) if copied else nn.Linear(width, width) for _ in range(layers)]
    return nn.Sequential(first, *rest, nn.Linear(width, out_features))


def network_of(**options):
    return network_on(Problem(2, (1,), False, 10), stacked, **options)


def test_a_module_is_stopped_before_it_allocates_too_much():
    with pytest.raises(InputError, match=r"at least 1,000,00.*the limit is 500,000,000"):
        network_of(width=10**6, layers=1)


@pytest.mark.parametrize("copied", [False, True])
def test_a_module_is_stopped_at_too_many_layers_of_those_that_it_keeps(monkeypatch, copied):
    monkeypatch.setattr(size_limits, "TENSORS", 50)
    assert network_of(width=2, layers=20, copied=copied, discarded=100).size == 130
    with pytest.raises(InputError, match="too many layers: the limit is 50 tensors"):
        network_of(width=2, layers=10**4, copied=copied)
