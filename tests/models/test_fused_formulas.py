"""A fused formula, and the tensors that kernels are given, against torch."""

import pytest
import torch

from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.models import fused_formulas
from bandit_sweep.models.fused_formulas import computed
from bandit_sweep.models.kernels.tensors import empty


def everything(a, b, scale, further, flag):
    c = (a.double() * scale - b[:, None]).sigmoid() / (1 + a.abs().sqrt()) + (-b[:, None]).exp()
    d = torch.stack([c.log(), 2 - c, torch.ones_like(c), torch.zeros_like(c)], 3).flatten(2)
    e = torch.cat([d.sum(2), d.mean(1, keepdim=True)[:, 0]], 1).clamp(-1).clamp(max=b[:, :1].square())
    return (e if further is None else e + further), *(1 / c).unbind(1 if flag else 2)


@pytest.mark.parametrize("most_slots", [10, 10**5])
@pytest.mark.parametrize(
    ("scale", "further", "flag"), [(2, None, True), (0.5, torch.ones(1).double(), False)]
)
def test_a_formula_gives_what_torch_does_and_nan_stays_in_its_lane(
    monkeypatch, most_slots, scale, further, flag
):
    monkeypatch.setattr(fused_formulas, "_MOST_SLOTS", most_slots)
    fused_formulas._program.cache_clear()
    rng = torch.Generator().manual_seed(0)
    for turn in range(2):
        a, b = torch.randn(3, 2, 5, generator=rng), torch.randn(5, 3, generator=rng).double().T
        b[1, 0] = torch.nan
        arguments = a, b, scale + turn, further, flag
        found = computed(everything, *arguments)
        torch.testing.assert_close(found, everything(*arguments), equal_nan=True)
        assert found[0].isnan().any(1).tolist() == [False, True, False]
    fused_formulas._program.cache_clear()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda a: a + torch.ones(2), "as an argument"),
        (lambda a: a if a.sum(0) else -a, "cannot branch"),
        (lambda a: a.add_(1), "cannot use `add_`"),
    ],
)
def test_what_cannot_be_fused_is_refused(formula, message):
    with pytest.raises((TypeError, AttributeError), match=message):
        computed(formula, torch.ones(2))


def test_new_tensors_share_no_values_and_can_be_changed_in_the_mode_that_asked_for_them():
    tensors = []
    for index in range(200):
        with torch.inference_mode(index % 7 > 0):
            tensors.append(empty((2, 3), torch.int64).fill_(index))
    assert [tensor.unique().item() for tensor in tensors] == [*range(200)]


def test_draws_are_each_seeds_stream_in_order_whatever_their_shapes_and_across_a_checkpoint():
    lanes = Lanes((4, 7), torch.device("cpu"))
    draws, found = lanes.uniform("test"), []
    for index, shape in enumerate([(2, 4)] * 150 + [(16,), (8,)] * 3 + [(8,)] * 1000):
        found.append(draws(*shape).flatten(1))
        if index == 100:
            state, draws = draws.state_dict(), lanes.uniform("test")
            draws.load_state_dict(state)
    numbers = torch.cat(found, 1)
    assert numbers[1].tolist() == generator(7, "test").random(numbers.shape[1]).tolist()
