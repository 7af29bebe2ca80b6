"""Tries a module on made-up rows, to find in which ways it can be played and still give its own results."""

import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from bandit_sweep.core.global_generators import GlobalStream, host_generators
from bandit_sweep.models.modules.flat import FlatModule
from bandit_sweep.models.modules.noise import Noise
from bandit_sweep.models.modules.passes import Pass, forward

MODELS, ROWS = 2, 5
_TOLERANCE = 1e-3  # of the results' size
# One model of a larger module is work enough, and the trial would fill the memory.
MOST_TRIED_PARAMETERS = 2**25
_LIBRARIES = Path(torch.__file__).parent, Path(__file__).parents[2]


@dataclass(frozen=True)
class Traits:
    """`draws` and `mixes_rows` hold the values of `training` under which it does so."""

    why_not_batched: str | None = None
    draws: tuple[bool, ...] = (False, True)
    mixes_rows: tuple[bool, ...] = (False, True)  # or moves its buffers

    def splits(self, training: bool) -> bool:
        """Whether a batch's rows can be computed a part at a time."""
        return training not in self.draws and training not in self.mixes_rows


@torch.inference_mode(False)
def traits_of(flat: FlatModule) -> Traits:
    if flat.size > MOST_TRIED_PARAMETERS:
        return Traits(f"it has more than {MOST_TRIED_PARAMETERS:,} parameters")
    with GlobalStream("trial"):
        traits = _traits(flat, *made_up(flat))
    flat.rebuild()
    return traits


def made_up(flat: FlatModule) -> tuple[Tensor, Tensor, Tensor]:
    """Parameters, contexts and arms. Contexts from 0 to 1 also suit a module that takes their logarithms."""
    params = flat.built_params().float().repeat(MODELS, 1)
    params[:, : flat.size] += 0.01 * torch.randn(MODELS, flat.size)
    return (
        params,
        torch.rand(MODELS, ROWS, *flat.problem.shape).float(),
        torch.randint(flat.outputs, (MODELS, ROWS)),
    )


def agree(found: Tensor, expected: Tensor) -> bool:
    return bool(
        (found.nan_to_num() - expected.nan_to_num()).norm() <= _TOLERANCE * expected.nan_to_num().norm()
    )


def _traits(flat: FlatModule, params: Tensor, x: Tensor, arms: Tensor) -> Traits:
    keys, attributes, generators = torch.arange(MODELS)[:, None], attributes_of(flat), host_generators()
    draws: set[bool] = set()

    def run(training: bool, models: slice, rows: slice = slice(None)) -> Pass:
        noise = Noise.of(keys[models])
        one = forward(
            flat, params[models].clone(), x[models, rows].clone(), arms[models, rows], training, noise
        )
        draws.update([training] if noise.drew else [])
        return one

    def mixes_rows(training: bool) -> bool:
        part, after = run(training, slice(1), slice(2, None)), params[:1].clone()
        part.store(after)
        keeps_buffers = after[:, flat.size :].equal(params[:1, flat.size :])
        return not (keeps_buffers and agree(part.outputs, alone[training][0].outputs[:, 2:]))

    def results(passes: list[Pass]) -> tuple[Tensor, Tensor]:
        """The outputs, and a gradient."""
        gradients = [one.back(one.outputs.detach().cos(), None) for one in passes]
        return torch.cat([one.outputs for one in passes]), torch.cat(gradients)

    modes = False, True
    alone = {mode: [run(mode, slice(i, i + 1)) for i in range(MODELS)] for mode in modes}
    traits = Traits(None, tuple(draws), tuple(filter(mixes_rows, modes)))
    if numbers := [path for path, place in changed_since(attributes, flat).items() if _is_number(*place)]:
        return replace(traits, why_not_batched=f"it changes its attribute {numbers[0]}")
    if host_generators() != generators:
        return replace(traits, why_not_batched="it draws from NumPy's or Python's generator")
    try:
        for training, passes in alone.items():
            if not all(map(agree, results([run(training, slice(None))]), results(passes))):
                return replace(traits, why_not_batched="its results differ under torch.func.vmap")
    except Exception as error:  # A user's module can raise anything.
        return replace(traits, why_not_batched=_cause(error))
    return traits


Attributes = dict[tuple[str, str], object]  # by a layer's path and their name


def attributes_of(flat: FlatModule) -> Attributes:
    """The numbers and the tensors, other than parameters and buffers, that its layers hold."""
    return {
        (path, name): (id(value), value._version) if isinstance(value, Tensor) else value
        for path, layer in flat.module.named_modules()
        for name, value in vars(layer).items()
        if isinstance(value, int | float | Tensor | None) and name != "training"
    }


def changed_since(before: Attributes, flat: FlatModule) -> dict[str, tuple[nn.Module, str]]:
    """Each one's layer and name, under a name for a message."""
    return {
        f"{path or type(flat.module).__name__}.{name}": (flat.module.get_submodule(path), name)
        for (path, name), value in attributes_of(flat).items()
        if before.get((path, name), value) != value
    }


def _is_number(layer: nn.Module, name: str) -> bool:
    return isinstance(getattr(layer, name), int | float)


def _cause(error: Exception) -> str:
    """The user's line that `vmap` refused, and the first sentence of the refusal."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if not any(map(Path(one.filename).is_relative_to, _LIBRARIES))]
    line = f"`{own[-1].line}` ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else "it"
    sentence = str(error).removeprefix("vmap: ").split("\n")[0].split(". ")[0].rstrip(".")
    return f"torch.func.vmap cannot batch {line}: {sentence}"
