"""Summaries of the input itself, for changes that a trained network has learnt to ignore."""

import math

import torch
from torch.nn import functional

from layerwatch.activations.form import InputForm

_TINY = 1e-12
_GRID = 4
_CACHED_VALUES = 3 * 2**17
_FACTORS = 4


def summarize_input(form: InputForm, main: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    """A fixed number of values for each example, whatever its size."""
    match form.kind:
        case "image":
            # Parts that fit the cache are quicker, on a CPU, than one large batch.
            size = max(1, _CACHED_VALUES // math.prod(main.shape[1:])) if main.is_cpu else len(main)
            return torch.cat([_of_images(part) for part in form.as_images(main).split(size)])
        case "tokens":
            return _of_tokens(main.reshape(len(main), -1), mask)
        case "table":
            return main.reshape(len(main), -1).clone()
        case "signal":
            return _of_signals(main)


def _of_images(images: torch.Tensor) -> torch.Tensor:
    """Level and range; detail by colour, direction and scale; and where the detail lies."""
    if min(images.shape[2:]) < 8:
        short = 0, max(0, 8 - images.shape[3]), 0, max(0, 8 - images.shape[2])
        images = functional.pad(images, short, "replicate")
    images = images.contiguous()
    pixels = images.flatten(2)
    low, high = pixels.amin(2), pixels.amax(2)
    # Detail under a thousandth of the range is below what 8 bits can hold.
    floor = _floor(low.amin(1), high.amax(1), 1e-3)
    planes = _opponent_planes(images)
    level = planes.mean((2, 3), keepdim=True)
    planes, unit = planes.div_(floor), floor.log()
    parts = [low, high, level, *_strength(planes - level / floor, unit)]
    parts += [(pixels - bound[..., None]).sign().mean((1, 2)) for bound in (low, high)]
    across, down = planes.diff(dim=3), planes.diff(dim=2)
    diagonal = across.diff(dim=2)
    finest = diagonal.diff(dim=2).diff(dim=3)
    for band in (across, down, across.diff(dim=3), down.diff(dim=2), diagonal, finest):
        parts += _strength(band, unit)
    pairs = planes[:, :, :-1:2] + planes[:, :, 1::2]
    halved = (pairs[..., :-1:2] + pairs[..., 1::2]) / 4
    for band in (halved.diff(dim=3), halved.diff(dim=2), halved.diff(dim=3).diff(dim=2)):
        parts += _strength(band, unit)
    for steps in (down[:, :1].abs(), across[:, :1].abs().mT):
        margins = steps[:, :, [0, 1, -2, -1]]
        halves = functional.adaptive_avg_pool2d(margins, (4, 2))
        cells = functional.adaptive_avg_pool2d(steps, _GRID)
        parts += [halves.log1p() + unit, cells.log1p() + unit]
    parts.append(functional.adaptive_avg_pool2d(halved[:, :1], _GRID) * floor - level[:, :1])
    return torch.cat([part.reshape(len(images), -1) for part in parts], 1)


def _opponent_planes(images: torch.Tensor) -> torch.Tensor:
    """Brightness, and two colour differences, in which natural images have little detail."""
    brightness = images.mean(1, keepdim=True)
    if images.shape[1] < 3:
        return brightness
    red, green, blue = images[:, :3].split(1, 1)
    return torch.cat([brightness, red - blue, green - (red + blue) / 2], 1)


def _floor(low: torch.Tensor, high: torch.Tensor, share: float) -> torch.Tensor:
    return (share * (high - low) + 1e-5 * high.abs() + _TINY).view(-1, 1, 1, 1)


def _strength(band: torch.Tensor, unit: torch.Tensor) -> list[torch.Tensor]:
    """Log of the arithmetic mean, which edges lead, and of the geometric, which flat parts do.

    `band` is in units of the floor, whose logarithm is `unit`. A product of a few sizes is then
    safe, and needs only one logarithm.
    """
    sizes, unit = band.flatten(2).abs().add_(1), unit[..., 0, 0]
    count = sizes.shape[2]
    whole = count - count % _FACTORS
    products = sizes[..., :whole].unflatten(2, (_FACTORS, whole // _FACTORS)).prod(2)
    logs = products.log_().sum(2) + sizes[..., whole:].log().sum(2)
    return [sizes.mean(2).log() + unit, logs / count + unit]


def _of_tokens(ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    """Length, variety, and the size of the ids, which most vocabularies order by frequency."""
    real = torch.ones_like(ids) if mask is None or mask.shape != ids.shape else (mask != 0).float()
    length = real.sum(1).clamp_min(1)
    sizes = ids.abs().log1p() * real
    ordered = ids.where(real > 0, ids.amin(1, keepdim=True).where(real[:, :1] == 0, ids[:, :1]))
    distinct = 1 + (ordered.sort(1).values.diff(dim=1) != 0).sum(1)
    moments = [sizes.pow(power).sum(1) / length for power in (1, 2)]
    return torch.stack([length.log(), distinct / length, *moments], 1)


def _of_signals(signals: torch.Tensor) -> torch.Tensor:
    """Level and range, then roughness along each axis at several scales."""
    flat = signals.reshape(len(signals), -1)
    low, high, level = flat.amin(1), flat.amax(1), flat.mean(1)
    floor = _floor(low, high, 1e-5)
    centred, unit = (flat - level[:, None])[:, None, None], floor.log()
    parts = [low, high, level, *_strength(centred / floor, unit)]
    for axis in range(1, signals.ndim):
        lines = signals.movedim(axis, -1).reshape(len(signals), 1, -1, signals.shape[axis])
        for _ in range(5):
            band = lines
            for _ in range(3):
                band = band.diff(dim=3) if band.shape[3] > 1 else band
                parts += _strength(band / floor, unit)
            lines = functional.avg_pool2d(lines, (1, min(3, lines.shape[3])))
    return torch.cat([part.reshape(len(signals), -1) for part in parts], 1)
