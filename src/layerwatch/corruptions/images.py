"""Corruptions of images of shape (N, C, H, W), with values from 0 to 1."""

import math

import torch
from torch.nn import functional

from layerwatch.corruptions.draws import Draws


def noise(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Gaussian noise, in colour or in grey."""
    grain = draws.normal(*images.shape)
    grain = torch.where(draws.chance(images, 0.25), grain[:, :1], grain)
    return images + grain * draws.strength(images, 0.002, 0.3)


def dead_pixels(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Scattered pixels stuck at black or white."""
    spots = draws.uniform(*images[:, :1].shape)
    share = draws.strength(images, 0.003, 0.1)
    return torch.where(spots < share, (spots < share / 2).float(), images)


def smooth(images: torch.Tensor, across: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    def gaussian(size: int, deviation: torch.Tensor) -> torch.Tensor:
        gaps = torch.arange(size)[:, None] - torch.arange(size)
        weights = (-0.5 * (gaps / deviation).square()).clamp_min(-30).exp()
        return weights / weights.sum(-1, keepdim=True)

    return gaussian(images.shape[2], down) @ images @ gaussian(images.shape[3], across).mT


def blur(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Loss of focus, often stronger in one direction."""
    radius = draws.strength(images, 0.35, max(2, min(images.shape[2:]) / 50))
    stretch = draws.strength(images, 0.7, 1.4)
    return smooth(images, radius * stretch, radius / stretch)


def sharpen(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    radius = draws.between(images, 0.6, 1.5)
    return images + (images - smooth(images, radius, radius)) * draws.strength(images, 0.2, 2)


def affine(
    images: torch.Tensor, angle: torch.Tensor, zoom: torch.Tensor, move: torch.Tensor, fill: str
) -> torch.Tensor:
    """Resample bilinearly. `zoom` and `move` are (N, 2), as shares of the width and height."""
    aspect = images.shape[2] / images.shape[3]
    cos, sin = angle.cos(), angle.sin()
    turn = torch.stack([cos, -sin * aspect, sin / aspect, cos], 1).view(-1, 2, 2)
    matrix = torch.cat([turn * zoom[:, None], turn @ (2 * move[:, :, None])], 2)
    grid = functional.affine_grid(matrix, list(images.shape), align_corners=False)
    if fill == "border":  # Apple's GPUs lack that mode. It is the nearest pixel's centre.
        reach = 1 - 1 / grid.new_tensor(images.shape[:1:-1])
        grid, fill = grid.clamp(-reach, reach), "reflection"
    return functional.grid_sample(images, grid, padding_mode=fill, align_corners=False)


def warp(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """A moved camera: rotation, zoom and translation, with any of the usual fills."""
    amounts = draws.normal(len(images), 5) * draws.strength(images, 0.02, 0.3).view(-1, 1)
    angle, zoom, move = 2 * amounts[:, 0], amounts[:, 1:3].exp(), amounts[:, 3:] / 2
    fills = ("zeros", "border", "reflection")
    choice = (draws.uniform(len(images)) * len(fills)).long()
    warped = torch.empty_like(images)
    for index in choice.unique().tolist():
        rows = choice == index
        warped[rows] = affine(images[rows], angle[rows], zoom[rows], move[rows], fills[index])
    return warped


def orientation(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Upside down or, for square images, on its side."""
    turned = images.flip(2)
    if images.shape[2] == images.shape[3]:
        turned = torch.where(draws.chance(images), images.mT, turned)
        turned = torch.where(draws.chance(images, 0.25), images.mT.flip(2), turned)
    return torch.where(draws.chance(images), turned.flip(3), turned)


def compression(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    return quantize_blocks(images, draws.strength(images, 0.01, 0.15)[..., None, None])


def quantize_blocks(images: torch.Tensor, coarseness: torch.Tensor) -> torch.Tensor:
    """The artefacts of JPEG: coarse cosine coefficients in blocks of 8x8."""
    height, width = images.shape[2:]
    padded = functional.pad(images, (0, -width % 8, 0, -height % 8), "replicate")
    index = torch.arange(8)
    basis = torch.cos(math.pi / 8 * (index + 0.5) * index[:, None])
    basis = functional.normalize(basis, dim=1)
    blocks = padded.unfold(2, 8, 8).unfold(3, 8, 8)
    step = coarseness * (1 + (index + index[:, None]) / 2)
    blocks = basis.T @ ((basis @ blocks @ basis.T / step).round() * step) @ basis
    return blocks.transpose(3, 4).reshape(padded.shape)[..., :height, :width]


def exposure(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Brightness, contrast or gamma."""
    amount = draws.signed_strength(images, 0.15, 1)
    level = images.mean((1, 2, 3), keepdim=True)
    contrast = level + (images - level) * amount.exp()
    brightness = torch.where(draws.chance(images), images + amount / 3, images * amount.exp())
    changed = torch.where(draws.chance(images), contrast, images.clamp_min(0) ** amount.exp())
    return torch.where(draws.chance(images, 0.4), brightness, changed)


def colour(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """A colour cast, or more or less saturation."""
    grey = images.mean(1, keepdim=True)
    saturated = grey + (images - grey) * (draws.signed_strength(images, 0.5, 2) + 1).clamp_min(0)
    cast = (draws.normal(*images.shape[:2], 1, 1) * draws.strength(images, 0.08, 0.4)).exp()
    return torch.where(draws.chance(images), saturated, images * cast)


def channel_order(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Mostly blue, green and red, as OpenCV reads them; else another wrong order."""
    others = torch.tensor([[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1]])
    orders = others[(draws.uniform(len(images)) * len(others)).long()]
    mixed = images[torch.arange(len(images))[:, None], orders]
    return torch.where(draws.chance(images, 0.75), images.flip(1), mixed)


def haze(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """An uneven veil of light or shadow."""
    field = draws.uniform(len(images), 1, 4, 4)
    veil = functional.interpolate(field, images.shape[2:], mode="bicubic").clamp(0, 1)
    shade = draws.chance(images, 0.7).float()
    return images + (shade - images) * veil * draws.strength(images, 0.15, 0.9)


def _squares(images: torch.Tensor, draws: Draws, smallest: float, largest: float) -> torch.Tensor:
    height, width = images.shape[2:]
    side = (draws.between(images, smallest, largest) * min(height, width)).ceil()
    top = (draws.between(images, 0, 1) * (height - side + 1)).floor()
    left = (draws.between(images, 0, 1) * (width - side + 1)).floor()
    rows, columns = torch.arange(height)[:, None] - top, torch.arange(width) - left
    return (rows >= 0) & (rows < side) & (columns >= 0) & (columns < side)


def occlusion(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """A square of one colour."""
    paint = draws.uniform(*images.shape[:2], 1, 1)
    paint = torch.where(draws.chance(images), paint, draws.chance(images).float())
    return torch.where(_squares(images, draws, 0.15, 0.6), paint, images)


def patch_swap(images: torch.Tensor, draws: Draws) -> torch.Tensor:
    """A random square taken from the same place in another image."""
    return torch.where(_squares(images, draws, 0.2, 0.8), draws.partners(images), images)
