"""Every network, in torch and in the kernel, against autograd on a plain implementation."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.errors import InputError
from bandit_sweep.models.backends import new_network
from bandit_sweep.models.mlp import MLP
from bandit_sweep.models.module import ModuleModel
from bandit_sweep.models.network import Batch
from bandit_sweep.models.ntk import NTK
from bandit_sweep.models.resnet import ResNet
from bandit_sweep.models.training import Trainer, Training

CPU = torch.device("cpu")
LANES = 2
cases = settings(max_examples=40, derandomize=True, deadline=None, database=None)
models = st.builds(
    MLP,
    width=st.sampled_from([1, 5, 16, 21, 50]),
    hidden_layers=st.integers(0, 3),
    arms=st.sampled_from(["disjoint", "heads"]),
    bias=st.booleans(),
    init=st.just("fan_in"),
    init_scale=st.just(2.0),
)
problems = st.builds(
    Problem, st.integers(1, 6), st.sampled_from([(1,), (7,), (16,), (37,)]), st.booleans(), st.just(10)
)


def plain_forward(model, problem, params, x, arms, heads=None, keep=None):
    """One model on rows x, with the disjoint vectors really built. Returns f and z."""
    count = 1 if problem.per_arm else problem.arms
    disjoint = model.arms == "disjoint" and model.hidden_layers > 0
    for depth in range(model.hidden_layers + 1):
        last = depth == model.hidden_layers
        hidden = x
        if model.bias:
            x = torch.cat([x, torch.ones_like(x[:, :1])], 1)
        if (depth == 0 and disjoint) or (last and not disjoint):
            x = (nn.functional.one_hot(arms, count)[:, :, None] * x[:, None]).flatten(1)
        size = x.shape[1] * (1 if last else model.width)
        x, params = x @ params[:size].view(x.shape[1], -1), params[size:]
        if not last:
            x = x.relu() * (1 if keep is None else keep[:, depth * model.width : (depth + 1) * model.width])
    assert len(params) == 0
    return (x[:, 0] if heads is None else (hidden * heads).sum(1)), hidden


def plain_loss(values, targets, lowest=-torch.inf, highest=torch.inf):
    """Each row's half square, which goes on along its tangent past bounds that differ."""
    inside = values.clamp(lowest, highest) if lowest < highest else values
    return (inside - targets) ** 2 / 2 + (inside - targets).detach() * (values - inside)


def log_loss(logits, targets):
    return torch.nn.functional.softplus(logits) - targets * logits


def random_bounds(models):
    """Narrow enough to bind, and equal for the first model."""
    lowest = 0.3 * torch.randn(models, 1)
    return lowest, lowest + torch.rand(models, 1) * (torch.arange(models)[:, None] > 0)


def random_batch(network, models, size, extras=()):
    problem = network.problem
    return Batch(
        torch.randn(LANES, 9, *problem.shape),
        torch.randint(9, (models, size)),
        torch.randint(1 if problem.per_arm else problem.arms, (models, size)),
        torch.randn(models, size) if "targets" in extras else None,
        torch.randn(models, size, network.width) if "heads" in extras else None,
        (torch.rand(models, size, network.droppable_units) > 0.3) / 0.7 if "keep" in extras else None,
        random_bounds(models) if "bounds" in extras and "logistic" not in extras else None,
        "logistic" in extras,
    )


def ready(model, problem, kernels):
    torch.manual_seed(0)
    lanes = Lanes((3, 4), CPU, kernels=kernels)
    network = new_network(model, problem, lanes)
    assert network.backend == ("kernel" if kernels and model.hidden_layers else "torch")
    return network, network.initial(lanes)


def close(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("kernels", [False, True])
@cases
@given(
    models,
    problems,
    st.sampled_from([1, 3, 64, 131]),
    st.sets(st.sampled_from(["targets", "heads", "keep", "bounds", "logistic"])),
)
def test_values_features_and_gradients_match_autograd(kernels, model, problem, size, extras):
    network, params = ready(model, problem, kernels)
    params = params.repeat_interleave(3, 0) + 0.1 * torch.randn(3 * LANES, network.size)
    batch = random_batch(network, len(params), size, extras)
    results = network.values(params, batch), network.hidden(params, batch), network.gradient(params, batch)
    for index, row in enumerate(params.double()):
        own = [
            None if part is None else part[index]
            for part in (batch.rows, batch.arms, batch.targets, batch.heads, batch.keep)
        ]
        bounds = [bound[index].item() for bound in batch.bounds or ()]
        x = batch.x[index // 3, own[0]].double()
        values, hidden = plain_forward(model, problem, row.requires_grad_(), x, own[1], own[3], own[4])
        loss_of = log_loss if batch.logistic else plain_loss
        loss = (values if own[2] is None else loss_of(values, own[2], *bounds)).mean()
        gradient = torch.autograd.grad(loss + 0 * row.sum(), row)[0]
        for actual, expected in zip(results, (values, hidden, gradient), strict=True):
            close(actual[index], expected)


@pytest.mark.parametrize("kernels", [False, True])
@cases
@given(models, problems, st.sampled_from([1, 64, 131]), st.sampled_from([1e-4, 1.0, 1e4]))
def test_the_derivatives_of_any_loss_go_back_as_in_autograd(kernels, model, problem, size, scale):
    network, params = ready(model, problem, kernels)
    batch = random_batch(network, LANES, size)
    f, hidden, back = network.pullback(params, batch)
    by_f, by_hidden = torch.randn(f.shape) / size, torch.randn(hidden.shape) / size
    gradient = back(scale * by_f, scale * by_hidden) / scale
    for lane, row in enumerate(params.double()):
        x = batch.x[lane, batch.rows[lane]].double()
        values, z = plain_forward(model, problem, row.requires_grad_(), x, batch.arms[lane])
        close(f[lane, :, 0], values)
        close(hidden[lane], z)
        total = values @ by_f[lane, :, 0].double() + (z * by_hidden[lane]).sum()
        close(gradient[lane], torch.autograd.grad(total, row)[0])


@pytest.mark.parametrize("kernels", [False, True])
@cases
@given(models, problems, st.sampled_from([1, 30]))
def test_scores_of_every_arm_match_autograd(kernels, model, problem, events):
    network, params = ready(model, problem, kernels)
    x = torch.randn(LANES, events, *[problem.arms] * problem.per_arm, problem.features)
    contexts, variances = Contexts(x, problem.per_arm), torch.rand_like(params)
    rows = x[1].flatten(0, 1) if problem.per_arm else x[1].repeat_interleave(problem.arms, 0)
    arms = torch.arange(problem.arms).repeat(events) * (not problem.per_arm)
    forward = lambda row: plain_forward(model, problem, row, rows.double(), arms)[0]  # noqa: E731
    values, gradients = forward(params[1].double()), torch.func.jacrev(forward)(params[1].double())

    mean, variance = network.predict_with_variance(params, contexts, variances)
    close(mean[1].flatten(), values)
    close(network.predict(params, contexts)[1].flatten(), values)
    close(network.gradients(params, contexts)[1].flatten(0, 1), gradients)
    close(variance[1].flatten(), gradients**2 @ variances[1].double())
    features, head = network.features(params, contexts), network.output_layer(params)[1]
    close((features.x[1] @ head[:, :-1].T + head[:, -1]).flatten(), values)


@pytest.mark.parametrize(("width", "arms"), [(16, "heads"), (50, "heads"), (64, "disjoint"), (112, "heads")])
def test_skipping_the_zeros_of_rows_and_of_hidden_layers_changes_no_bit(width, arms, monkeypatch):
    model = MLP(width=width, hidden_layers=2, arms=arms, bias=True, init="fan_in", init_scale=2.0)
    problem = Problem(3, (203,), False, 10)
    skipping, params = ready(model, problem, True)
    monkeypatch.setattr("bandit_sweep.models.fused_mlp._MARKED_FROM", 10**6)
    dense, _ = ready(model, problem, True)
    batch = random_batch(dense, LANES, 131, ["targets"])
    batch.x.mul_(torch.rand_like(batch.x) < 0.02)
    batch.x[1, 0] = 1  # a full row among the sparse ones
    params -= 0.3 * params.abs()  # Most units are then zero, as after training.
    contexts, variances = Contexts(batch.x, False), torch.rand_like(params)

    def results(network):
        return network.gradient(params, batch), network.predict_with_variance(params, contexts, variances)

    torch.testing.assert_close(results(skipping), results(dense), rtol=0, atol=0)


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize(
    ("optimizer", "clip", "reference"),
    [
        ("adam", None, torch.optim.Adam),
        ("adam", 0.1, torch.optim.Adam),
        ("sgd", 0.1, torch.optim.SGD),
        ("rmsprop", None, None),
    ],
)
def test_fits_match_torchs_optimisers(kernels, optimizer, clip, reference):
    model = MLP(width=16, hidden_layers=2, arms="disjoint", bias=True, init="uniform", init_scale=0.4)
    problem = Problem(3, (5,), False, 10)
    network, params = ready(model, problem, kernels)
    training = Training(
        every=1, dense_rounds=0, initial_pulls=0, steps=3, batch_size=20, loss="clamped", optimizer=optimizer,
        lr=0.02, lr_decay=0.3, weight_decay=0.7 / 3, decay_growth=0.5, decay_to="initial", clip=clip,
        window=None,
    )  # fmt: skip
    start = params[1].double()
    row, squares = start.clone().requires_grad_(), torch.ones_like(start)
    stepper = (reference or torch.optim.SGD)([row], lr=1)
    trainer = Trainer(network, training, params)
    for fit in range(3):
        batch = random_batch(network, LANES, 60, ["targets", "bounds"])
        trainer.fit(batch, stored=9)
        for step, part in enumerate(torch.arange(60).chunk(3), start=3 * fit):
            values, _ = plain_forward(
                model, problem, row, batch.x[1, batch.rows[1, part]].double(), batch.arms[1, part]
            )
            stepper.zero_grad()
            losses = plain_loss(values, batch.targets[1, part], *(bound[1].item() for bound in batch.bounds))
            (losses.mean() + 0.7 / 18 * ((row - start) ** 2).sum()).backward()
            if clip:
                nn.utils.clip_grad_norm_([row], clip)
            if optimizer == "rmsprop":  # TensorFlow's
                squares = 0.9 * squares + 0.1 * row.grad**2
                row.grad /= (squares + 1e-10).sqrt()
            stepper.param_groups[0]["lr"] = 0.02 / (1 + 0.3 * step)
            stepper.step()
    assert (row - start).abs().max() > 1e-3
    torch.testing.assert_close(trainer.params[1].double(), row.detach(), rtol=0, atol=2e-5)


@pytest.mark.parametrize("per_arm", [False, True])
def test_the_ntk_network_starts_at_zero_and_has_the_papers_size(per_arm):
    lanes = Lanes((0, 1), CPU, torch.float64)
    network = NTK(width=8, hidden_layers=2).network(Problem(3, (5,), per_arm, 10)).on(lanes)
    params, contexts = network.initial(lanes), Contexts(torch.randn(2, 4, *[3] * per_arm, 5), per_arm)
    assert network.size == 8 * (10 if per_arm else 30) + 8**2 + 8
    assert network.predict(params, contexts).abs().max() < 1e-12
    assert network.gradients(params, contexts).norm(dim=3).mean() > 0.5


def test_a_module_and_its_batch_norm_match_plain_torch():
    problem, lanes = Problem(4, (3, 8, 8), False, 10), Lanes((3, 4), CPU)
    network = ModuleModel(ResNet, {"depth": 8, "width": 2}).network(problem).on(lanes)
    params, batch = network.initial(lanes), random_batch(network, LANES, 5, ["targets", "bounds"])
    assert not torch.equal(params[0], params[1])
    plain = ResNet(input_shape=problem.shape, out_features=4, depth=8, width=2)
    nn.utils.vector_to_parameters(params[1, : network.size].clone(), plain.parameters())
    x, played = batch.x[1, batch.rows[1]], (range(5), batch.arms[1])

    before = params.clone()
    network.gradient(params, batch)
    assert torch.equal(params, before)  # outside a training step the statistics stay

    gradient = network.gradient(params, batch, step=0)
    plain_loss(
        plain(x)[played], batch.targets[1], *(bound[1].item() for bound in batch.bounds)
    ).mean().backward()
    close(gradient[1], torch.cat([tensor.grad.flatten() for tensor in plain.parameters()]))
    close(params[1, network.size :], torch.cat([tensor.flatten() for tensor in plain.buffers()]))
    close(network.values(params, batch)[1], plain.eval()(x)[played])
    head = network.output_layer(params)[1]
    close(network.hidden(params, batch)[1] @ head[:, :-1].T + head[:, -1], plain(x))


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda in_features: nn.Linear(in_features, 2), r"returns \(2, 2\), not \(2, 3\)"),
        (lambda: nn.Linear(4, 3), r"fails on contexts of shape \(5,\)"),
        (nn.ReLU, "should have parameters"),
    ],
)
def test_a_module_that_does_not_fit_the_problem_is_refused(factory, message):
    with pytest.raises(InputError, match=message):
        ModuleModel(factory, {}).network(Problem(3, (5,), False, 10))
