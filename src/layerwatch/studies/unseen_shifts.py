"""Shifts that no corruption imitates. They are kept for reporting: never develop on them."""

import torch
from torch.nn import functional

from layerwatch.corruptions.draws import Draws
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.studies.suite import CLEAN, Shift, Suite


def elastic(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """A smooth local distortion of about a pixel, without blending pixels."""
    field = functional.interpolate(
        draws.normal(len(images), 2, 6, 6), images.shape[2:], mode="bicubic"
    )
    grid = functional.affine_grid(
        torch.eye(2, 3).expand(len(images), 2, 3), list(images.shape), False
    )
    grid = grid + field.permute(0, 2, 3, 1) * 2 / images.shape[3]
    return functional.grid_sample(images, grid, "nearest", "reflection", False)


def scan_lines(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    return images * (1 + 0.03 * draws.normal(len(images), 1, images.shape[2], 1))


def posterize(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    return (images * 15).round() / 15


def solarize(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    return torch.where(images > 0.75, 1 - images, images)


def swapped_channels(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    return images.flip(1)


def double_exposure(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    return 0.7 * images + 0.3 * draws.partners(images)


def watermark(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """One faint mark in the lower right corner of every image."""
    mark = (draws.uniform(images.shape[2] // 6, images.shape[3] // 3) < 0.5).float()
    placed = functional.pad(
        mark, (images.shape[3] - mark.shape[1] - 1, 1, images.shape[2] - len(mark) - 1, 1)
    )
    return images + 0.3 * placed * (1 - images)


_SHIFTS = (elastic, scan_lines, posterize, solarize, swapped_channels, double_exposure, watermark)


def unseen_suite(data: ImageSet, seed: int) -> Suite:
    draws, unit = Draws(seed), to_unit(data.images)
    versions = {shift.__name__: to_bytes(shift(unit, draws)) for shift in _SHIFTS}
    shifts = [Shift(name, name, "unseen") for name in versions]
    return Suite({CLEAN: data.images} | versions, data.labels, shifts)
