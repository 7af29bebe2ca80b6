"""A lane has its own parameters and buffers, and shares the rest of a module with the other lanes.

A module whose results depend on anything else that it draws or changes is refused before launch. A saved
policy is not tried again, so it always loads.
"""

import torch
from torch import Tensor

from bandit_sweep.core.global_generators import GlobalStream
from bandit_sweep.errors import InputError
from bandit_sweep.models.modules.flat import FlatModule, tensors_of
from bandit_sweep.models.modules.noise import Noise
from bandit_sweep.models.modules.passes import forward
from bandit_sweep.models.modules.probe import attributes_of, changed_since, made_up
from bandit_sweep.models.programs.surroundings import Surroundings
from bandit_sweep.models.replacing import Replacing

_MUCH_LATER = 1_000_003  # passes, by which a counter would have ended any warm-up


@torch.inference_mode(False)
def refuse_shared_state(flat: FlatModule) -> None:
    with GlobalStream("trial"):
        params, x, _ = (one[:1] for one in made_up(flat))

    def results() -> Tensor:
        with GlobalStream("trial"):
            key = torch.zeros(1, 1, dtype=torch.long)
            passes = [forward(flat, params.clone(), x.clone(), None, m, Noise.of(key)) for m in (True, False)]
        return torch.cat([one.outputs for one in passes]).nan_to_num()

    try:
        flat.rebuild(seed=1)
        with _refusing_aliases(flat):
            of_another_seed = results()
        flat.rebuild()
        before, surroundings = attributes_of(flat), Surroundings(flat.module.modules(), ["forward"])
        first, repeats = results(), results()
        changed = changed_since(before, flat)
        for layer, name in changed.values():
            if type(count := getattr(layer, name)) is int:
                setattr(layer, name, count + _MUCH_LATER)
        if not (first.equal(repeats) and first.equal(results())):
            if changed or surroundings.have_changed():  # Otherwise it has a generator of its own.
                raise InputError(
                    f"model: `forward` depends on {next(iter(changed), 'a variable')}, which it changes. All "
                    "runs would share that, and a checkpoint would lose it. Keep it by register_buffer"
                )
        elif not first.equal(of_another_seed):
            raise InputError(
                "model: it draws something when it is built that is no parameter or buffer, so all seeds "
                "would share one draw. Keep a tensor by register_buffer, and layers in an nn.ModuleList"
            )
    finally:
        flat.rebuild()


def _refusing_aliases(flat: FlatModule) -> Replacing:
    """Within it, a pass has each lane's tensors in place of the module's, so none of their memory is read."""
    tensors = {name: tensor for name, tensor in tensors_of(flat.module).items() if tensor.numel()}
    starts: dict[int, str] = {}
    for name, tensor in tensors.items():
        if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
            raise InputError(
                f"model: {name} has a hook on its gradient, which no lane's own {name} would call. "
                "Mask or detach it in `forward` instead"
            )
        if tensor.requires_grad and (other := starts.setdefault(tensor.data_ptr(), name)) != name:
            raise InputError(f"model: {name} shares its memory with {other}. Use {other} itself in `forward`")
    owners = {tensor.untyped_storage().data_ptr(): name for name, tensor in tensors.items()}

    def unless_a_view(tensor: Tensor, _: str) -> Tensor:
        if torch._C._has_storage(tensor) and (name := owners.get(tensor.untyped_storage().data_ptr())):
            raise InputError(
                f"model: it keeps a view of {name}, which would not follow a lane's own {name}. "
                "Take the view in `forward` instead"
            )
        return tensor

    return Replacing(unless_a_view)
