"""A stand-in for Apple's GPU, which computes on the CPU and refuses what that GPU refuses."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

# torch takes this for the CPU, but never gives it as a tensor's device.
APPLE = torch.device("cpu", 0)

_MOVES = {"to", "cpu"}
_ACROSS_DEVICES = {"copy_", "__getitem__", "__setitem__", "__set__", "view_as", "expand_as"}
_ACROSS_DEVICES |= {"_has_compatible_shallow_copy_type", "_pad_packed_sequence", "lstm", "gru"}
_ACROSS_DEVICES |= {"_pack_padded_sequence", "reshape_as"}


def is_there(tensor):
    return getattr(tensor.untyped_storage(), "on_apple", False)


def _is_cpu(value):
    return isinstance(value, str) and value == "cpu"


class AppleGpu(TorchFunctionMode):
    """Follows which tensors are on `APPLE`. `calls` counts the work that was done there."""

    calls = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        given = tree_leaves((args[:1] if name == "__deepcopy__" else args, kwargs))
        tensors = [one for one in given if isinstance(one, torch.Tensor)]
        there = any(map(is_there, tensors))
        if name == "__get__" and there and function.__self__.__name__ in ("device", "is_cpu"):
            return APPLE if function.__self__.__name__ == "device" else False
        places = [one for one in given if isinstance(one, torch.device) or _is_cpu(one)]
        if there and name not in _MOVES:
            _refuse(name, args, tensors)
        result = function(*args, **kwargs)
        if name == "cpu" or places:
            there = APPLE in places
        elif name in ("to", "__getitem__", "copy_"):
            there = is_there(tensors[-1 if name == "to" else 0])
        if name in _MOVES and there != is_there(args[0]) and result is args[0]:
            result = result.clone()
        self.calls += there
        for one in tree_leaves(result) if there and name != "_pack_padded_sequence" else ():
            if isinstance(one, torch.Tensor):
                if one.dtype == torch.float64:
                    raise TypeError(f"{name}: MPS has no float64")
                one.untyped_storage().on_apple = True
        return result


def _refuse(name, args, tensors):
    if name in ("numpy", "__array__"):
        raise TypeError("Use Tensor.cpu() to copy the tensor to host memory first")
    if name not in _ACROSS_DEVICES and any(one.ndim and not is_there(one) for one in tensors):
        raise RuntimeError(f"{name}: expected all tensors to be on the same device")
    if name == "__getitem__" and not is_there(args[0]):
        raise RuntimeError("indices should be on the CPU, or on the indexed tensor's device")
    if name == "adaptive_avg_pool2d":
        wanted = torch.tensor(args[1]).expand(2).tolist()
        sizes = zip(args[0].shape[-2:], wanted, strict=True)
        if any(max(pair) % min(pair) for pair in sizes):
            raise RuntimeError("Adaptive pool MPS: input sizes must be divisible by output sizes")
