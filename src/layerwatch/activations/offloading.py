"""Find the weights that a `device_map` keeps off their device between forward passes."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from layerwatch.errors import InputError


def _hooks(module: nn.Module) -> list[Any]:
    """Those of `accelerate`, which fetch a module's weights for each call."""
    hook = getattr(module, "_hf_hook", None)
    return [one for one in getattr(hook, "hooks", [hook]) if getattr(one, "offload", False)]


def execution_device(model: nn.Module) -> torch.device | None:
    """Where the first offloaded weights are used, if there are any."""
    hooks = (hook for module in model.modules() for hook in _hooks(module))
    return next((torch.device(hook.execution_device) for hook in hooks), None)


def whole_state(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """The entries of the state dict, with offloaded weights fetched one at a time."""
    for name, entry in model.state_dict().items():
        yield name, _fetched(model, name) if getattr(entry, "is_meta", False) else entry


def _fetched(model: nn.Module, name: str) -> torch.Tensor:
    parts = name.split(".")
    for depth in reversed(range(len(parts))):
        for hook in _hooks(model.get_submodule(".".join(parts[:depth]))):
            return torch.as_tensor(hook.weights_map[".".join(parts[depth:])])
    raise InputError(f"The weight {name} is on the meta device, so it has no values. Load them.")
