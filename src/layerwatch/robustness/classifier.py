"""Run a user's classifier without leaving a trace on it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from layerwatch.activations.batch import PLAIN
from layerwatch.activations.network import Network
from layerwatch.errors import InputError
from layerwatch.files.image_sets import to_unit

Classify = Callable[[torch.Tensor], torch.Tensor]

_VALUES_AT_ONCE = 2**19


@contextmanager
def frozen(model: nn.Module, seed: int = 0) -> Iterator[torch.device]:
    """Evaluation mode, with gradients for inputs alone. Gives the model's device."""
    network, weights = Network(model), [one for one in model.parameters() if one.requires_grad]
    try:
        for weight in weights:
            weight.requires_grad_(False)
        with network.undisturbed(seed), torch.enable_grad():
            yield network.device
    finally:
        for weight in weights:
            weight.requires_grad_(True)


def pixels(images: torch.Tensor) -> torch.Tensor:
    """Floats from 0 to 1, from those or from 8 bits."""
    images = torch.as_tensor(images).detach()
    if images.ndim < 2 or not len(images):
        raise InputError(f"Expected a batch of images, not the shape {tuple(images.shape)}.")
    unit = to_unit(images) if images.dtype == torch.uint8 else images.float()
    if len(odd := (~((unit >= 0) & (unit <= 1))).flatten(1).any(1).nonzero()):
        raise InputError(
            f"Row {int(odd[0])} has pixels outside 0 to 1. Put any normalisation inside the model."
        )
    return unit


def checked_labels(model: nn.Module, images: torch.Tensor, labels: Any) -> torch.Tensor:
    """One of the model's classes for each image, on the CPU."""
    with frozen(model) as device:
        logits = Network(model).run({PLAIN: pixels(images[:2]).to(device)})
    if not isinstance(logits, torch.Tensor) or logits.ndim != 2 or logits.shape[1] < 2:
        given = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        raise InputError(f"The model must return logits of shape (images, classes), not {given}.")
    classes, count = torch.as_tensor(labels).cpu(), logits.shape[1]
    if classes.shape not in ((len(images),), (len(images), 1)):
        raise InputError(
            f"There must be one label for each of {len(images)} images, "
            f"not the shape {tuple(classes.shape)}."
        )
    classes = classes.flatten()
    if len(odd := (~torch.isin(classes.double(), torch.arange(count).double())).nonzero()):
        raise InputError(
            f"Row {int(odd[0])} has the label {classes[odd[0]].item()}, "
            f"but the model's classes run from 0 to {count - 1}."
        )
    return classes.long()


def batches(
    device: torch.device, images: torch.Tensor, *others: torch.Tensor
) -> Iterator[list[torch.Tensor]]:
    """Checked pixels on `device`, with the same rows of `others`."""
    tensors = [pixels(images), *map(torch.as_tensor, others)]
    if len(counts := {len(tensor) for tensor in tensors}) > 1:
        raise InputError(f"There must be one row for each image, not {sorted(counts)} of them.")
    size = max(8, _VALUES_AT_ONCE // math.prod(tensors[0].shape[1:]))
    for parts in zip(*(tensor.split(size) for tensor in tensors), strict=True):
        yield [part.to(device) for part in parts]


def logits_of(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    with frozen(model) as device:
        return torch.cat([model(part).float().cpu() for (part,) in batches(device, images)])


def margins(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """How far the best wrong class leads the right one."""
    right = logits.gather(1, labels[:, None])
    return (logits - right).scatter(1, labels[:, None], -torch.inf).amax(1)


def per_image(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
