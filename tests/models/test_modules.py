"""Users' modules, compiled, under vmap and lane by lane, against the module itself in plain torch."""

import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import bandit_sweep
from bandit_sweep.api.run import compose
from bandit_sweep.config.checks import run_config
from bandit_sweep.config.describe import Describer
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.errors import InputError
from bandit_sweep.models.module import ModuleModel
from bandit_sweep.models.modules.network import ModuleNetwork
from bandit_sweep.models.network import Batch

CPU = torch.device("cpu")
FEATURES, ARMS, SEEDS = 12, 5, (3, 4, 5)
SHARED, PER_ARM = (Problem(ARMS, (FEATURES,), per_arm, 10) for per_arm in (False, True))


def around(middle, *parts, width=FEATURES):
    """A module whose `middle(h, *layers)` lies between two linear layers. Each part makes a layer."""

    class Around(nn.Module):
        def __init__(self, in_features, out_features):
            super().__init__()
            self.first, self.last = nn.Linear(in_features, FEATURES), nn.Linear(width, out_features)
            self.layers = nn.ModuleList(part() for part in parts)

        def forward(self, x):
            return self.last(middle(self.first(x), *self.layers))

    return Around


def through(part):
    return around(lambda h, layer: layer(h), part)


def square():
    return nn.Linear(FEATURES, FEATURES)


def frozen():
    return square().requires_grad_(False)


def tokens(h):
    return h.view(-1, 3, 4)


def clipped(h, layer):
    with torch.no_grad():
        layer.weight.clamp_(-0.1, 0.1)
    return layer(h)


def replaced(h, layer):
    layer.weight.data = layer.weight.data.renorm(2, 0, 0.3)
    return layer(h)


class Listed(nn.Linear):
    def __init__(self):
        super().__init__(FEATURES, FEATURES)
        self.both = [self.weight, {"bias": self.bias}]

    def forward(self, h):
        return h @ self.both[0].T + self.both[1]["bias"]


def tied():
    layers = nn.Sequential(square(), nn.Tanh(), square())
    layers[2].weight = layers[0].weight
    return layers


COMPILED = {
    "parameters in a list": through(Listed),
    "tied weights": through(tied),
    "gated": around(lambda h, a, norm: norm(h * a(h).sigmoid()), square, lambda: nn.LayerNorm(FEATURES)),
    "residual, in place": around(lambda h, a: a(h.relu()).add_(h).relu_(), square),
    "activations": around(lambda h: functional.gelu(h) + functional.silu(h).tanh() - functional.elu(h).sin()),
    "a layer used twice": around(lambda h, a: a(functional.softplus(a(h))), square),
    "a frozen prior": around(lambda h, prior: h + prior(h).abs(), frozen),
    "an unused layer": around(lambda h, _: h.clamp(-0.3, 0.4), square),
    "batch norm": through(lambda: nn.BatchNorm1d(FEATURES)),
    "slices": around(lambda h: torch.cat([h[:, 5:] ** 2, h[:, :3].softmax(1), h[:, 4, None]], 1), width=11),
    "attention": around(
        lambda h, a: a(*[tokens(h)] * 3)[0].flatten(1), lambda: nn.MultiheadAttention(4, 2, batch_first=True)
    ),
}
BATCHED = {
    "convolution": around(lambda h, a: a(tokens(h)).flatten(1), lambda: nn.Conv1d(3, 3, 3, padding=1)),
    "embedding": around(lambda h, a: h + a((h[:, 0] > 0).long()), lambda: nn.Embedding(2, FEATURES)),
    "padding": around(
        lambda h, a: h + a((h[:, 0] > 0).long()), lambda: nn.Embedding(2, FEATURES, padding_idx=0)
    ),
    "clipped weights": around(lambda h, a, b: clipped(a(h), b), square, square),
}
ALONE = {
    "clipped data": around(lambda h, a: (a.weight.data.clamp_(-0.1, 0.1), a(h))[1], square),
    "replaced data": around(replaced, square),
    "a branch": around(lambda h: h.relu() if h.sum() > 0 else h.tanh()),
    "a number": around(lambda h: h / max(h.abs().max().item(), 100)),
    "lstm": around(lambda h, a: a(tokens(h))[0].flatten(1), lambda: nn.LSTM(4, 4, batch_first=True)),
}
ZOO = COMPILED | BATCHED | ALONE


def ready(factory, problem=SHARED, seeds=SEEDS, **options):
    lanes = Lanes(seeds, CPU, **options)
    network = ModuleModel(factory, {}).network(problem).on(lanes)
    return network, network.initial(lanes)


def rows_for(network, size):
    torch.manual_seed(size)
    shape = len(SEEDS), size
    x = torch.randn(len(SEEDS), 9, FEATURES)
    return Batch(x, torch.randint(9, shape), torch.randint(network.outputs, shape), torch.randn(shape))


def in_plain_torch(factory, network, params):
    """The module of one lane in float64, with its trained tensors and its others."""
    module = factory(FEATURES, network.outputs).double().eval()
    trained = [one for one in module.parameters() if one.requires_grad]
    others = [*(one for one in module.parameters() if not one.requires_grad), *module.buffers()]
    for tensor, piece in zip(
        trained + others, params.split([one.numel() for one in trained + others]), strict=True
    ):
        tensor.data.copy_(piece.view_as(tensor))
    return module, trained, others


def slope(value, trained):
    pieces = torch.autograd.grad(value, trained, retain_graph=True, materialize_grads=True)
    return torch.cat([piece.flatten() for piece in pieces])


def close(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "problem", "kernels"),
    [*((name, SHARED, True) for name in ZOO), ("gated", PER_ARM, True), ("batch norm", PER_ARM, False)],
)
def test_a_step_and_the_gradient_features_are_the_modules_own(name, problem, kernels, monkeypatch):
    network, params = ready(ZOO[name], problem, kernels=kernels)
    assert (network.traits.why_not_batched is not None) == (name in ALONE)
    if name in COMPILED and kernels:
        monkeypatch.delattr(ModuleNetwork, "_passes")  # so that nothing is quietly left to torch
    size = 64 if problem.per_arm else 66  # in one part, and in two
    batch, before = rows_for(network, size), params.clone()
    gradient = network.gradient(params, batch, step=0)
    x = torch.randn(len(SEEDS), 1, *[ARMS] * problem.per_arm, FEATURES)
    variances = torch.rand(len(SEEDS), network.size)
    f, spread = network.predict_with_variance(params, Contexts(x, problem.per_arm), variances)

    for lane in range(len(SEEDS)):
        module, trained, others = in_plain_torch(ZOO[name], network, before[lane])
        values = module.train()(batch.x[lane, batch.rows[lane]].double())[range(size), batch.arms[lane]]
        close(gradient[lane], slope((values - batch.targets[lane]).square().mean() / 2, trained))
        close(params[lane], torch.cat([one.detach().flatten() for one in trained + others]))
        values = module.eval()(x[lane].view(-1, FEATURES).double()).flatten()
        close(f[lane, 0], values)
        close(
            spread[lane, 0],
            torch.stack([slope(one, trained) ** 2 @ variances[lane].double() for one in values]),
        )


@pytest.mark.parametrize(
    "middle",
    [
        lambda h, dropout: dropout(h),
        lambda h, _: h + torch.randn_like(h),
        lambda h, _: h * float(np.random.rand()),
    ],
    ids=["dropout", "torch", "numpy"],
)
def test_a_modules_random_numbers_follow_from_its_lanes_seed_whatever_the_pack(middle):
    factory = around(middle, lambda: nn.Dropout(0.5))
    (network, params), (alone, own) = ready(factory), ready(factory, seeds=SEEDS[1:2], kernels=False)
    batch, states = rows_for(network, 7), (torch.get_rng_state(), np.random.get_state()[1])
    first, again, next_step = (network.gradient(params, batch, step) for step in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, next_step)
    close(first[1:2], alone.gradient(own, Batch(*(part[1:2] for part in batch[:4])), 0))
    assert torch.equal(states[0], torch.get_rng_state()) and (states[1] == np.random.get_state()[1]).all()


def test_dropout_keeps_its_share_of_the_units_and_differs_by_lane():
    network, params = ready(around(lambda h, dropout: dropout(0 * h + 1), lambda: nn.Dropout(0.25)))
    hidden = network.pullback(params, rows_for(network, 512), step=0).hidden
    close(hidden.unique(), torch.tensor([0, 4 / 3]))
    kept = (hidden > 0).flatten(1).double()
    assert (kept.mean(1) - 0.75).abs().max() < 0.02 and kept.corrcoef().triu(1).abs().max() < 0.05


class Counting(nn.Linear):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x)


@pytest.mark.parametrize(
    ("factory", "why"),
    [
        (ALONE["a branch"], r"h\.sum\(\) > 0 .*\(test_modules\.py, line \d+\): .*control flow"),
        (ALONE["a number"], r"\.item\(\)"),
        (Counting, r"Counting\.calls"),
    ],
)
def test_a_module_that_cannot_be_batched_says_why(factory, why):
    (warning,) = ModuleModel(factory, {}).warnings(SHARED)
    assert re.search(f"plays lane by lane.*{why}", warning), warning


def test_a_lazy_layer_is_made_for_each_lane():
    network, params = ready(lambda in_features, out_features: nn.LazyLinear(out_features))
    assert network.size == (FEATURES + 1) * ARMS and len(params.unique(dim=0)) == len(SEEDS)


def with_parts(forward, **parts):
    """A linear layer with further attributes, each made from the layer, and a `forward(layer, f)`."""

    class Layer(nn.Linear):
        def __init__(self, in_features, out_features):
            super().__init__(in_features, out_features)
            for name, part in parts.items():
                setattr(self, name, part(self))

        def forward(self, x):
            return forward(self, super().forward(x))

    return Layer


def warming_up(layer, f):
    layer.calls += 1
    return f if layer.calls < 500 else 2 * f


def centred(layer, f):
    if layer.training:
        layer.centre = 0.999 * layer.centre + 0.001 * f.detach().mean(0)
    return f - layer.centre


def scaled_by_its_first_rows(layer, f):
    if layer.scale is None:
        layer.scale = True
        layer.weight.data /= f.detach().std()
    return f + layer.weight.sum()


SEEN = []


def remembering(layer, f):
    SEEN.append(1)
    return f / len(SEEN)


@pytest.mark.parametrize(
    ("factory", "why"),
    [
        (with_parts(warming_up, calls=lambda _: 0), r"Layer\.calls, which it changes.*register_buffer"),
        (with_parts(centred, centre=lambda _: torch.zeros(ARMS)), r"Layer\.centre, which it changes"),
        (with_parts(scaled_by_its_first_rows, scale=lambda _: None), r"Layer\.scale, which it changes"),
        (with_parts(remembering), "a variable, which it changes"),
        (with_parts(lambda m, f: f + m.prior, prior=lambda _: torch.randn(ARMS)), "share one draw"),
        (with_parts(lambda m, f: m.more[0](f), more=lambda _: [nn.Linear(ARMS, ARMS)]), "nn.ModuleList"),
        (with_parts(lambda m, f: f + m.first, first=lambda m: m.weight[:, 0]), "a view of weight"),
        (with_parts(lambda _, f: f, twin=lambda m: nn.Parameter(m.bias.data)), "twin shares its memory"),
        (with_parts(lambda _, f: f, hook=lambda m: m.bias.register_hook(abs)), "bias has a hook"),
    ],
)
def test_what_the_lanes_would_share_or_lose_is_refused_at_launch_but_not_in_a_policy(factory, why):
    with pytest.raises(InputError, match=why):
        bandit_sweep.run("greedy", "wheel", model=factory, rounds=2)
    assert ModuleModel(factory, {}).network(SHARED).size


SOUND = with_parts(lambda _, f: f)
UNSOUND = with_parts(lambda m, f: f + m.prior, prior=lambda _: torch.randn(ARMS))


def test_a_sweep_checks_each_module_once_however_many_trials_have_it(monkeypatch):
    describer, checked, check = Describer(), [], ModuleModel.check_for_launch
    monkeypatch.setattr(ModuleModel, "check_for_launch", lambda *given: checked.append(check(*given)))

    def describe(module, lr):
        choices = {"agent": "greedy", "env": "wheel", "model": "mlp", "update": "adam"}
        config = compose(choices, {"update.lr": lr}) | {"rounds": 2}
        describer.describe(choices, run_config(config | {"model": {"_target_": f"{__name__}.{module}"}}))

    describe("SOUND", 0.1)
    describe("SOUND", 0.2)
    assert len(checked) == 1
    with pytest.raises(InputError, match="share one draw"):
        describe("UNSOUND", 0.1)


def with_a_cache(layer, f):
    if layer.ramp is None:
        layer.ramp = torch.arange(ARMS) / ARMS
    return f + layer.ramp


def test_what_is_the_same_for_every_lane_is_not_refused():
    same = [Counting, with_parts(with_a_cache, ramp=lambda _: None)]
    same += [with_parts(lambda m, f: f + m.rng.random(), rng=lambda _: np.random.default_rng(0))]
    same += [through(lambda: nn.utils.spectral_norm(square())), through(lambda: nn.Dropout(0.5))]
    for factory in [*same, *ZOO.values()]:
        assert ModuleModel(factory, {}).check_for_launch(SHARED) is None


def test_a_lane_that_diverges_leaves_the_others_alone():
    network, params = ready(COMPILED["gated"])
    batch = rows_for(network, 7)
    expected = network.gradient(params, batch, 0)
    params[1, 0] = torch.nan
    found = network.gradient(params, batch, 0)
    assert torch.equal(found[::2], expected[::2]) and network.values(params, batch)[1].isnan().all()
