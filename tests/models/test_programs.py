"""Random expressions and their derivatives, as programs for the kernel, against torch in float64."""

import random

import pytest
import torch
from torch.nn import functional

from bandit_sweep.models.kernels.instructions import NotCompilableError
from bandit_sweep.models.programs.program import Program

MODELS = 3
# Each takes two matrices of one shape, and gives another.
STEPS = [
    lambda a, b: a * b - 0.5 * a,
    lambda a, b: a / (1 + b.abs()),
    lambda a, b: torch.where(a > b, a.tanh(), b.erf()),
    lambda a, b: a.maximum(b + 0.1) + a.clamp(-0.5, 0.7),
    lambda a, b: (a @ b.T).softmax(1) @ b,
    lambda a, b: a @ (b.T @ a).sigmoid() / a.shape[1],
    lambda a, b: a - b.mean(0) + b.amax(1, keepdim=True),
    lambda a, b: (1 + a.square()).log() + (1 + b * b).rsqrt(),
    lambda a, b: functional.layer_norm(a + torch.arange(a.shape[1]), a.shape[1:]) * b.cos(),
    lambda a, b: torch.cat([a[1:], b[:1]]).T.contiguous().T,
    lambda a, b: a.gather(1, (b > 0).long() * (a.shape[1] - 1)),
    lambda a, b: torch.stack([a, b], 2).logsumexp(2),
    lambda a, b: (a + 0).mul_(b[:, :1]).add_(b, alpha=-2),
    lambda a, b: functional.huber_loss(a, b, reduction="none"),
    lambda a, b: functional.binary_cross_entropy_with_logits(a, b.sigmoid(), reduction="none"),
]


@pytest.mark.parametrize("seed", range(45))
def test_a_program_gives_torchs_values_and_derivatives(seed):
    rng = random.Random(seed)
    shape = rng.choice([1, 3, 8, 17, 40]), rng.choice([2, 7, 16, 21, 64])
    steps = [STEPS[seed % len(STEPS)], *rng.sample(STEPS, 2)]

    def function(_, x, y, nothing, value, slope, no_result):
        a = leaf = x[0].detach().requires_grad_()
        b = y[0]
        for step in steps:
            a, b = step(a, b), a
        value.copy_(a.detach())
        slope.copy_(torch.autograd.grad((a * y[0]).sum(), leaf)[0])
        no_result.copy_(nothing)

    def arguments(models):
        return [torch.randn(models, *size) for size in (shape, shape, (0,)) * 2]

    torch.manual_seed(seed)
    program, given = Program(function, arguments(1), {3, 4, 5}), arguments(MODELS)
    program(given, MODELS)
    for model in range(MODELS):
        expected = [one[model, None].double() for one in given]
        function(None, *expected)
        for found, exact in zip(given[3:5], expected[3:5], strict=True):
            assert (found[model] - exact).norm() <= 1e-4 * (1 + exact.norm())


@pytest.mark.parametrize("name", ["exp", "tanh", "sigmoid", "erf", "relu", "sqrt", "log"])
def test_a_function_is_right_at_its_extremes(name):
    sizes = torch.tensor([0, 1e-20, 1e-4, 0.19, 0.21, 1, 9, 80, 100, 1e30, torch.inf, torch.nan])
    x = torch.cat([sizes, -sizes])[None]
    program = Program(lambda _, x, y: y.copy_(getattr(x, name)()), [x, x], {1})
    program([x, found := torch.empty_like(x)], 1)
    exact = getattr(x.double(), name)().float()
    torch.testing.assert_close(found, exact, rtol=2e-6, atol=4e-7 if name == "erf" else 1e-37, equal_nan=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x + torch.rand(3),
        lambda x: x.add_(1),
        lambda x: x.double().sqrt(),
    ],
)
def test_what_a_recording_would_get_wrong_is_refused(function):
    with pytest.raises(NotCompilableError):
        Program(lambda _, x, y: y.copy_(function(x)), [torch.ones(1, 3)] * 2, {1})
