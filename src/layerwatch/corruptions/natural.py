"""Weather and camera faults at five strengths, on images of shape (N, C, H, W) from 0 to 1."""

import math
from collections.abc import Callable

import torch
from torch.nn import functional

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.images import affine, quantize_blocks, smooth
from layerwatch.errors import InputError, require, unknown

STRENGTHS = (1, 2, 3, 4, 5)
COMBINED = "combined"


def _either_way(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    return torch.where(draws.chance(images), 1.0, -1.0)


def rain(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    """Slanted bright streaks under a darker sky."""
    drops = (draws.uniform(*images[:, :1].shape) < 0.04 * level).float()
    length, slant = max(3, images.shape[2] // 6), float(draws.uniform(1)) - 0.5
    trail = [drops.roll((at, round(at * slant)), (2, 3)) for at in range(length)]
    streaks = 0.6 * torch.stack(trail).amax(0)
    return images * (1 - 0.25 * level) * (1 - streaks) + 0.85 * streaks


def snow(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    """Soft white flakes over a paler scene."""
    seeds = (draws.uniform(*images[:, :1].shape) < 0.05 * level).float()
    radius = torch.tensor(0.6)
    flakes = (2.5 * smooth(seeds, radius, radius)).clamp_max(1)
    return 1 - (1 - images) * (1 - 0.25 * level) * (1 - flakes)


def fog(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    """A grey veil whose depth varies at several scales."""
    depth = sum(
        functional.interpolate(
            draws.uniform(len(images), 1, cells, cells), images.shape[2:], mode="bilinear"
        )
        * (2 / cells)
        for cells in (2, 4, 8)
    )
    return 0.75 + (images - 0.75) * torch.exp(-1.6 * level * torch.as_tensor(depth))


def blur(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    radius = torch.tensor((0.3 + 1.2 * level) * max(1, min(images.shape[2:]) / 64))
    return smooth(images, radius, radius)


def exposure(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    """Up to two stops too bright or too dark."""
    return images * 4 ** (level * _either_way(images, draws))


def compression(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    return quantize_blocks(images, torch.tensor(0.2 * level))


def rotation(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    """Up to 30 degrees."""
    angles = _either_way(images, draws).flatten() * level * math.pi / 6
    return affine(images, angles, torch.ones(len(images), 2), torch.zeros(len(images), 2), "border")


def viewpoint(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    """A change of perspective, which moves each corner by up to a quarter of the side."""
    geometry = require("kornia", "robustness").geometry
    height, width = images.shape[2:]
    sides = torch.tensor([width - 1.0, height - 1.0])
    corners = (torch.tensor([[0, 0], [1, 0], [1, 1], [0, 1]]) * sides).expand(len(images), 4, 2)
    moved = corners + (draws.uniform(len(images), 4, 2) - 0.5) * sides * level / 2
    matrix = geometry.get_perspective_transform(corners, moved)
    return torch.as_tensor(
        geometry.warp_perspective(images, matrix, (height, width), padding_mode="border")
    )


def combined(images: torch.Tensor, level: float, draws: Draws) -> torch.Tensor:
    """A camera's place, then weather, then a camera's fault: one of each for every few images."""
    parts = list(images.split(16))
    for choices in ((rotation, viewpoint), (rain, snow, fog), (blur, exposure, compression)):
        picks = (draws.uniform(len(parts)) * len(choices)).long().tolist()
        parts = [choices[at](part, level, draws) for at, part in zip(picks, parts, strict=True)]
    return torch.cat(parts)


NATURAL: dict[str, Callable[[torch.Tensor, float, Draws], torch.Tensor]] = {
    one.__name__: one
    for one in (rain, snow, fog, blur, exposure, compression, rotation, viewpoint, combined)
}


def natural(images: torch.Tensor, name: str, strength: float, draws: Draws) -> torch.Tensor:
    """One of NATURAL, or several joined by `+`, rounded to 8 bits."""
    if not 0 < strength <= STRENGTHS[-1]:
        raise InputError(f"strength runs up to {STRENGTHS[-1]}, and cannot be {strength}.")
    for part in name.split("+"):
        if part not in NATURAL:
            raise unknown("natural corruption", part, NATURAL)
        images = NATURAL[part](images, strength / STRENGTHS[-1], draws).clamp(0, 1)
    return (images * 255).round() / 255
