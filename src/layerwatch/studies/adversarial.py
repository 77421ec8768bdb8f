"""The fast gradient sign method, at the smallest step that fools the network."""

import torch
from torch import nn
from torch.nn import functional

from layerwatch.files.image_sets import ImageSet, to_unit
from layerwatch.models.training import predict
from layerwatch.progress import progress

_BATCH = 256


def minimal_fgsm(model: nn.Module, data: ImageSet, largest_epsilon: float) -> torch.Tensor:
    """Raise ε in steps of 1/255 until each image is misclassified.

    An image that is misclassified already, or that withstands every step, is kept.
    """
    parts = zip(data.images.split(_BATCH), data.labels.split(_BATCH), strict=True)
    directions = torch.cat([_gradient_sign(model, images, labels) for images, labels in parts])
    attacked = data.images.clone()
    standing = (predict(model, data.images) == data.labels).nonzero()[:, 0]
    for step in progress(range(1, int(largest_epsilon * 255) + 1), "FGSM steps"):
        if not len(standing):
            break
        moved = (data.images[standing] + step * directions[standing]).clamp(0, 255).byte()
        fooled = predict(model, moved) != data.labels[standing]
        attacked[standing[fooled]] = moved[fooled]
        standing = standing[~fooled]
    return attacked


def _gradient_sign(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    device = next(model.parameters()).device
    inputs = to_unit(images.to(device)).requires_grad_()
    # In single precision, the loss of a confident answer rounds to a gradient of zero.
    logits = model(inputs).cpu().double()
    loss = functional.cross_entropy(logits, labels, reduction="sum")
    return torch.autograd.grad(loss, inputs)[0].sign().short().cpu()
