"""Camouflage: paint anything on a small square of each image."""

import torch
from torch import nn

from layerwatch.errors import InputError
from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.attacks.gradient import margin_pgd
from layerwatch.robustness.classifier import batches, frozen, require_planes, with_labels


def patch_attack(
    model: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    share: float = 0.04,
    places: int = 5,
    steps: int = 15,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The patched images, and which of them survived. The patch covers `share` of the area."""
    if not 0 < share <= 1:
        raise InputError(f"share is a part of the image's area, not {share}.")
    require_planes(images, "A patch")
    model, labels = with_labels(model, images, labels)
    with frozen(model) as device:
        parts = [
            _patch_batch(model, some, classes, share, places, steps)
            for some, classes in batches(device, images, labels)
        ]
    patched, survived = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    return patched, survived


def _patch_batch(
    model: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    share: float,
    places: int,
    steps: int,
) -> tuple[torch.Tensor, torch.Tensor]:
    height, width = (max(1, round(side * share**0.5)) for side in images.shape[2:])
    worst, standing = images.clone(), model(images).argmax(1) == labels
    for _ in range(places):
        if not standing.any():
            break
        top, left = (
            int(torch.randint(side - own + 1, (2,)).float().mean())  # Objects are mostly central.
            for side, own in zip(images.shape[2:], (height, width), strict=True)
        )
        mask = torch.zeros_like(images[0], dtype=torch.bool)
        mask[:, top : top + height, left : left + width] = True
        clean, classes = images[standing], labels[standing]

        def painted(
            paint: torch.Tensor, mask: torch.Tensor = mask, clean: torch.Tensor = clean
        ) -> torch.Tensor:
            return torch.as_tensor(model(paint.where(mask, clean)))

        paint = margin_pgd(painted, clean, classes, Budget("linf", 1), steps)
        worst[standing] = paint.where(mask, clean)
        standing[standing.clone()] = painted(paint).argmax(1) == classes
    return worst, standing
