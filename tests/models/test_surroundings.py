"""A compiled module follows whatever it reads from outside itself, as the module does in plain torch."""

import functools
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.models.module import ModuleModel
from bandit_sweep.models.programs.surroundings import Surroundings


@dataclass
class Schedule:
    value: float = 1.0

    @property
    def now(self):
        return self.value


NUMBER, TENSOR, ARRAY, LIST = 1.0, torch.ones(1), np.ones(1), [1.0]
CONFIG, NAMESPACE, SCHEDULE = {"model": {"scale": 1.0}}, SimpleNamespace(scale=1.0), Schedule()
THIS = sys.modules[__name__]
with torch.inference_mode():
    MADE_IN_PLAY = torch.ones(1)


@torch.no_grad()
def helper():
    return sum(NUMBER for _ in range(1))


def closure():
    scale = 1.0

    def change(_, value):
        nonlocal scale
        scale = value

    return lambda _: scale, change


# How the module reads its scale, and how an agent would change it.
WAYS = {
    "a global": (lambda _: NUMBER, lambda _, value: setattr(THIS, "NUMBER", value)),
    "a helper's global": (lambda _: helper(), lambda _, value: setattr(THIS, "NUMBER", value)),
    "a module's attribute": (lambda _: THIS.NUMBER, lambda _, value: setattr(THIS, "NUMBER", value)),
    "a closure": closure(),
    "a tensor": (lambda _: TENSOR, lambda _, value: TENSOR.fill_(value)),
    "a tensor made in play": (lambda _: MADE_IN_PLAY.clone(), lambda _, value: MADE_IN_PLAY.fill_(value)),
    "an array": (lambda _: float(ARRAY[0]), lambda _, value: ARRAY.fill(value)),
    "a list's last": (lambda _: LIST[-1], lambda _, value: LIST.append(value)),
    "a dictionary": (
        lambda _: CONFIG["model"]["scale"],
        lambda _, value: CONFIG["model"].update(scale=value),
    ),
    "a namespace": (lambda _: NAMESPACE.scale, lambda _, value: setattr(NAMESPACE, "scale", value)),
    "a shared object": (lambda net: net.schedule.now, lambda _, value: setattr(SCHEDULE, "value", value)),
    "a class attribute": (lambda net: net.factor, lambda kind, value: setattr(kind, "factor", value)),
    "a partial": (
        functools.partial(lambda config, _: config["scale"], CONFIG["model"]),
        lambda _, value: CONFIG["model"].update(scale=value),
    ),
}


def scaled_by(read):
    class Scaled(nn.Module):
        factor = 1.0

        def __init__(self, in_features, out_features):
            super().__init__()
            self.layer, self.schedule = nn.Linear(in_features, out_features), SCHEDULE

        def forward(self, x):
            return self.layer(x) * read(self) * (2 if self.training else 1)

    return Scaled


@pytest.mark.parametrize("way", WAYS)
@torch.inference_mode()
def test_a_compiled_module_follows_a_value_that_changes(way):
    read, change = WAYS[way]
    kind, lanes = scaled_by(read), Lanes((0, 1), torch.device("cpu"))
    with torch.inference_mode(False):
        network = ModuleModel(kind, {}).network(Problem(3, (4,), False, 10)).on(lanes)
        params = network.initial(lanes)
    contexts = Contexts(torch.rand(2, 1, 4), False)
    before = network.predict(params, contexts)
    assert network.backend == "kernel" and not network._compiled.surroundings.have_changed()
    try:
        change(kind, 3.0)
        torch.testing.assert_close(network.predict(params, contexts), 3 * before)
    finally:
        change(kind, 1.0)
    torch.testing.assert_close(network.predict(params, contexts), before)


def test_what_the_code_does_not_read_may_change_and_so_may_a_number_to_its_equal(monkeypatch):
    surroundings = Surroundings([scaled_by(lambda _: NUMBER)(4, 3)], ["forward"])
    monkeypatch.setattr(THIS, "NUMBER", float("1"))
    monkeypatch.setattr(THIS, "LIST", [])
    assert not surroundings.have_changed()


def test_too_much_to_watch_counts_as_changed():
    table = list(range(100_000))
    assert Surroundings([scaled_by(lambda _: table[7])(4, 3)], ["forward"]).have_changed()
