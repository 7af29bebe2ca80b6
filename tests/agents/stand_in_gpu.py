"""A stand-in for a CUDA device. Its tensors hold real values on the CPU, and keep to CUDA's rules."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_INDEXING = {"__getitem__", "__setitem__"}


def on_gpu(tensor):
    return "on_gpu" in vars(tensor)


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    return [tensor for item in value for tensor in _tensors(item)] if isinstance(value, tuple | list) else []


def _marked(result):
    for tensor in _tensors(result):
        tensor.on_gpu = True
    return result


def _moved(tensor, device):
    if on_gpu(tensor) == (device.type == "cuda"):
        return tensor
    return _marked(tensor.clone()) if device.type == "cuda" else tensor.clone()


def _check_one_device(name, args, given):
    """A CPU tensor may be a scalar operand, an index, or the other end of a plain copy."""
    if name == "copy_" or (name == "__setitem__" and not _tensors(args[1])):
        return
    if name in _INDEXING and on_gpu(args[0]):
        given = _tensors(args[2:])
    written = args[0] if name.endswith("_") and not name.endswith("__") else None
    if any(not on_gpu(tensor) and (tensor.ndim or tensor is written) for tensor in given):
        raise RuntimeError(f"{name} was given tensors of both the GPU and the CPU")


class StandInGpu(TorchFunctionMode):
    """While it is entered, `GPU` can be used as a device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__":
            there = on_gpu(args[0])
            places = {"device": GPU if there else CPU, "is_cuda": there, "is_cpu": not there}
            if function.__self__.__name__ in places:
                return places[function.__self__.__name__]
        elif name == "cpu":
            return _moved(args[0], CPU)
        elif name == "to":
            other = args[1] if len(args) > 1 else None
            if isinstance(other, Tensor):
                device, dtype = GPU if on_gpu(other) else CPU, other.dtype
            else:
                options = {key: value for key, value in kwargs.items() if key != "copy"}
                device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **options)
            converted = args[0].to(dtype or args[0].dtype, copy=kwargs.get("copy", False))
            converted = _marked(converted) if on_gpu(args[0]) else converted
            return _moved(converted, device) if device else converted
        elif name in ("numpy", "__array__") and on_gpu(args[0]):
            if not kwargs.get("force"):
                raise TypeError("a tensor on the GPU cannot become a NumPy array")
            return args[0].detach().clone().numpy()
        elif kwargs.get("device") is not None:
            result = function(*args, **kwargs | {"device": CPU})
            if any(result is tensor for tensor in args):
                return _moved(result, torch.device(kwargs["device"]))
            return _marked(result) if torch.device(kwargs["device"]).type == "cuda" else result

        given = _tensors([*args, *kwargs.values()])
        if not any(map(on_gpu, given)):
            return function(*args, **kwargs)
        _check_one_device(name, args, given)
        result = function(*args, **kwargs)
        return result if name == "copy_" else _marked(result)
