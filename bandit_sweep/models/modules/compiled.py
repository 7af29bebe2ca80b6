"""The programs of one module. Each is recorded when it is first needed, and then checked against torch."""

import functools
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.models.modules.flat import FlatModule
from bandit_sweep.models.modules.noise import Noise
from bandit_sweep.models.modules.passes import Pass, forward
from bandit_sweep.models.modules.probe import Traits, agree, made_up
from bandit_sweep.models.network import Batch
from bandit_sweep.models.programs.program import Gathered, Program
from bandit_sweep.models.programs.surroundings import Surroundings

_MOST_PROGRAMS = 128
_MOST_PARAMETERS = 2**18  # A larger network leaves the cache anyway, and torch's products then do as well.
_RESULTS = {"outputs", "hidden", "gradient", "buffers", "spreads"}  # the arguments that programs write into

# A backward pass in parts adds to the gradient.
Purpose = Literal["forward", "backward", "backward in parts", "variance"]
Shapes = tuple[tuple[str, tuple[int, ...]], ...]


class Signature(NamedTuple):
    purpose: Purpose
    training: bool
    logistic: bool
    of_model: Shapes  # of the arguments, by name
    of_row: Shapes
    rows: int


class Compiled:
    def __init__(self, flat: FlatModule, traits: Traits) -> None:
        self.flat, self.traits = flat, traits
        self.surroundings = Surroundings(flat.module.modules(), ["forward"])
        self.program = functools.lru_cache(_MOST_PROGRAMS)(self._checked_program)

    @functools.cached_property
    def is_possible(self) -> bool:
        """Whether its forward pass compiles. A module that `vmap` refuses may depend on its rows' values."""
        if self.traits.why_not_batched or self.flat.size > _MOST_PARAMETERS:
            return False
        of_model, of_row = (("params", (self.flat.length,)),), (("outputs", (self.flat.outputs,)),)
        return self.program(Signature("forward", False, False, of_model, of_row, 1)) is not None

    @torch.inference_mode(False)
    def _checked_program(self, signature: Signature) -> Program | None:
        with GlobalStream("trial"):
            given = self._made_up(signature)
        expected = {name: tensor.clone() for name, tensor in given.items()}
        keys, (x, *others) = torch.ones(1, 1, dtype=torch.long), given.values()

        def function(source: Any, *tensors: Tensor) -> None:
            self._compute(signature, Noise(source), **dict(zip(given, tensors, strict=True)))

        try:
            program = Program(
                function, list(given.values()), {at for at, n in enumerate(given) if n in _RESULTS}
            )
            self._compute(signature, Noise.of(keys), **expected)
        except Exception:  # No instruction serves some operator. Torch's decompositions may raise anything.
            return None
        of_model, of_rows = others[: len(signature.of_model)], others[len(signature.of_model) :]
        program.on_rows(
            Gathered(x, torch.arange(signature.rows)[None]), of_model, of_rows, (0, signature.rows, 1), keys
        )
        return program if all(agree(given[name], expected[name]) for name in given) else None

    def _made_up(self, signature: Signature) -> dict[str, Tensor]:
        given = {"x": torch.rand(1, signature.rows, *self.flat.problem.shape)}
        given |= {name: torch.rand(1, *shape) for name, shape in signature.of_model}
        given |= {name: torch.rand(1, signature.rows, *shape) for name, shape in signature.of_row}
        given["params"] = made_up(self.flat)[0][:1].clone()
        for name, number in ("lowest", -1), ("gradient", 0), ("arms", self.flat.outputs):
            if name in given:
                given[name] = (number * given[name]).floor()
        return given

    def _compute(
        self, signature: Signature, noise: Noise, x: Tensor, params: Tensor, **given: Tensor
    ) -> None:
        """What a program does, for one model."""
        arms = given["arms"].long() if "arms" in given else None
        one = forward(self.flat, params, x, arms, signature.training, noise)
        outputs = one.outputs.detach()
        if "outputs" in given:
            given["outputs"].copy_(outputs if outputs.ndim == given["outputs"].ndim else outputs[..., 0])
        if "hidden" in given:
            given["hidden"].copy_(one.hidden.detach())
        if "buffers" in given:
            one.store(given["buffers"])
        if signature.purpose.startswith("backward"):
            slopes = one.slopes(*_derivatives(one, x, signature.logistic, given))
            for total, slope in zip(self.flat.pieces(given["gradient"]).values(), slopes, strict=True):
                total.copy_(slope if signature.purpose == "backward" else total + slope)
        if signature.purpose == "variance":
            slopes = one.slopes(*one.derivatives(Batch(x, x, x), slice(None), 1))
            pairs = zip(slopes, self.flat.pieces(given["variances"]).values(), strict=True)
            terms = [(slope * slope).reshape(1, -1) @ scales.view(-1, 1) for slope, scales in pairs]
            given["spreads"].copy_(sum(terms[1:], terms[0]))


def _derivatives(
    one: Pass, x: Tensor, logistic: bool, given: dict[str, Tensor]
) -> tuple[Tensor | None, Tensor | None]:
    """Those that are given, or else those of a batch's loss."""
    if "rows" not in given:
        return given.get("by_outputs"), given.get("by_hidden")
    bounds = (given["lowest"], given["highest"]) if "lowest" in given else None
    batch = Batch(x, x, x, given.get("targets"), given.get("heads"), bounds=bounds, logistic=logistic)
    return one.derivatives(batch, slice(None), given["rows"])
