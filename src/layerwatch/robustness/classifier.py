"""Run a user's classifier without leaving a trace on it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from layerwatch.activations.classes import class_numbers
from layerwatch.activations.network import Network
from layerwatch.activations.outputs import (
    ONE_CLASS_EACH,
    Meaning,
    class_logits,
    infer_meaning,
    require_classes,
    require_meaning,
)
from layerwatch.activations.taps import main_tensor
from layerwatch.errors import InputError
from layerwatch.files.image_sets import to_unit
from layerwatch.inputs.batch import PLAIN

Classify = Callable[[torch.Tensor], torch.Tensor]

_VALUES_AT_ONCE = 2**19
_PROBED = 16


class Classifier(nn.Module):
    """A model as a function from pixels to class logits, whatever its precision and its output.

    Every function of `layerwatch.robustness` wraps its model in this by itself. Wrap it yourself
    only where the output's meaning cannot be told from the model.

    Args:
        model: The network, which is not copied.
        output: `logits`, `probabilities`, `log_probabilities`, `binary_logit` or
            `binary_probability`.
    """

    def __init__(self, model: nn.Module, output: str = "logits") -> None:
        super().__init__()
        self.meaning: Meaning = require_meaning(output) or "logits"
        require_classes(self.meaning, "Measuring robustness")
        self.model, self.training = model, model.training
        self.precision = Network(model).precision

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Logits of shape (images, classes), in single precision or better."""
        found = main_tensor(self.model(images.to(self.precision)))
        assert found is not None
        output = found[0].to(torch.promote_types(found[0].dtype, torch.float32))
        return class_logits(self.meaning, output)


def as_classifier(model: nn.Module, images: torch.Tensor) -> Classifier:
    """Learn from the first images what the model's output means."""
    if isinstance(model, Classifier):
        return model
    network = Network(model)
    with network.undisturbed(seed=0):
        probe = pixels(images[:_PROBED]).to(network.device, network.precision, copy=True)
        return Classifier(model, infer_meaning(network, {PLAIN: probe}, False, ONE_CLASS_EACH))


def with_labels(
    model: nn.Module, images: torch.Tensor, labels: Any
) -> tuple[Classifier, torch.Tensor]:
    """The model as a classifier, and one of its classes for each image, on the CPU."""
    classifier = as_classifier(model, images)
    classes = class_numbers(labels, logits_of(classifier, images[:2]).shape[1], classifier.model)
    if len(classes) != len(images):
        raise InputError(
            f"There must be one label for each of {len(images)} images, not {len(classes)}."
        )
    return classifier, classes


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


def require_planes(images: torch.Tensor, purpose: str) -> None:
    """Refuse flat inputs where the place of a pixel matters."""
    if images.ndim != 4:
        raise InputError(
            f"{purpose} needs images of shape (N, C, H, W), not {tuple(images.shape)}. "
            "Put nn.Flatten() inside the model."
        )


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
    """Class logits, on the CPU."""
    model = as_classifier(model, images)
    with frozen(model) as device:
        return torch.cat([model(part).float().cpu() for (part,) in batches(device, images)])


def margins(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """How far the best wrong class leads the right one."""
    right = logits.gather(1, labels[:, None])
    return (logits - right).scatter(1, labels[:, None], -torch.inf).amax(1)


def per_image(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
