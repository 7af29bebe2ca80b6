"""A stand-in on the CPU for a CUDA graph, which keeps to the same rules."""

import contextlib

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
NEED_THE_HOST = {aten._local_scalar_dense, aten.item, aten.is_nonzero, aten.nonzero, aten.lift_fresh}


def tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def address(tensor):
    return tensor.untyped_storage().data_ptr()


class RecordedGraph(TorchDispatchMode):
    """Capturing leaves no effect. A replay repeats the operations and their numbers, on the same memory."""

    def __init__(self, device=None):
        super().__init__()
        self.operations, self.replays = [], 0
        self._own, self._before = {}, []

    def warming_up(self):
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def capturing(self):
        with self:
            yield
        for tensor, values in reversed(self._before):
            tensor.copy_(values)
        for storage in self._own.values():
            storage.fill_(255)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert operation.overloadpacket not in NEED_THE_HOST, operation
        with self:  # in inference mode, one operation may stand for several
            if (result := operation.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        writes = operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags
        if writes:
            written = kwargs.get("out", args[0])
            self._before.append((written.detach(), written.clone()))
        result = operation(*args, **kwargs)
        given = {address(tensor) for tensor in tensors(args, kwargs)}
        made = [tensor for tensor in tensors(result) if address(tensor) not in given]
        self._own |= {address(tensor): tensor.untyped_storage() for tensor in made}
        if writes or made:
            parts = (args, kwargs, result if made else None)
            self.operations.append((operation, *tree_map_only(torch.Tensor, Place, parts)))
        return result

    def replay(self):
        if not self.replays:
            self._before.clear()
            self._places = [leaf for leaf in tree_leaves(self.operations) if isinstance(leaf, Place)]
            self._bound = tree_map_only(Place, Place.tensor, self.operations)
        self.replays += 1
        assert not any(place.memory.expired() for place in self._places), "its memory has been freed"
        for operation, args, kwargs, place in self._bound:
            result = operation(*args, **kwargs)
            if isinstance(place, torch.Tensor):
                place.copy_(result)
            elif place is not None:
                torch._foreach_copy_(list(place), list(result))


class Place:
    """Where a tensor lay. Like a graph, it does not keep that memory alive."""

    def __init__(self, tensor):
        storage = tensor.untyped_storage()
        self.memory = StorageWeakRef(storage)
        self.span = storage.data_ptr(), tensor.device, storage.nbytes()
        self.dtype, self.layout = tensor.dtype, (tensor.storage_offset(), tensor.shape, tensor.stride())

    def tensor(self):
        return torch.empty(0, dtype=self.dtype).set_(
            torch._C._construct_storage_from_data_pointer(*self.span), *self.layout
        )
