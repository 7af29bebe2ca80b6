"""What lets autograd follow a loss into the network, and what is refused as it would have no gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from bandit_sweep.models.network import Batch, Network
from bandit_sweep.models.replacing import Replacing


def is_followed(params: Tensor) -> bool:
    return params.requires_grad and torch.is_grad_enabled()


class FollowedPass(torch.autograd.Function):
    """A network's outputs and hidden layer, for a pass that the loss itself asks for."""

    @staticmethod
    def forward(context: Any, params: Tensor, network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
        context.given = params.detach(), network, batch
        context.set_materialize_grads(False)
        outputs, hidden, _ = network.pullback(params.detach(), batch)
        return outputs.clone(), hidden.clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, by_outputs: Tensor | None, by_hidden: Tensor | None) -> Any:
        """It passes forwards again, as a pullback can go back only once."""
        params, network, batch = context.given
        slope = network.pullback(params, batch).back(by_outputs, by_hidden)
        return torch.nn.functional.pad(slope, (0, params.shape[1] - network.size)), None, None


def for_autograd(params: Tensor) -> Replacing:
    """Autograd refuses the tensors of inference mode, in which rounds are played, so it gets their memory.

    It follows a copy of `params`, and would take a view of the real ones for a constant.
    """
    real = params.untyped_storage().data_ptr() or None  # An empty tensor has no address.

    def ordinary(tensor: Tensor, function: str) -> Tensor:
        # `__get__` only asks for its shape or the like.
        if type(tensor) is not Tensor or function == "__get__" or not torch._C._has_storage(tensor):
            return tensor
        storage = tensor.untyped_storage()
        if storage.data_ptr() == real and function != "detach" and torch.is_grad_enabled():
            raise ValueError(  # Within an operator, torch would put its own words to a TypeError.
                "loss uses a part of the parameters that was kept from earlier, which would get no gradient. "
                "Read self.learnt or self.params within the loss, or keep a clone() if it is to stay fixed"
            )
        if not tensor.is_inference():
            return tensor
        return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

    return Replacing(ordinary)


def refuse_untrained_parameters(total: Tensor) -> None:
    waiting: list[Any] = [total.grad_fn]
    seen = set()
    while waiting:
        if isinstance(getattr(node := waiting.pop(), "variable", None), torch.nn.Parameter):
            raise TypeError(
                "loss uses an nn.Parameter, or an nn.Module's, which no fit would train. Return its initial "
                "value from further_parameters() and use self.learnt, or call requires_grad_(False) on it"
            )
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions if earlier and earlier not in seen]
