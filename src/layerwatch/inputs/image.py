"""Images, with channels first, last or absent, in any range of values."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from layerwatch.corruptions import images as of_images
from layerwatch.corruptions.draws import Draws
from layerwatch.inputs.bands import floor_of, strength
from layerwatch.inputs.kind import Corrupter, Corruption, Kind
from layerwatch.inputs.pooling import cell_means

_SMALLEST_SIDE = 8
_GRID = 4
_CACHED_VALUES = 3 * 2**17
_SAMPLED_PIXELS = 100_000


class Image(Kind):
    corruptions = (
        *(of_images.patch_swap, of_images.noise, of_images.dead_pixels, of_images.blur),
        *(of_images.sharpen, of_images.warp, of_images.orientation, of_images.compression),
        *(of_images.exposure, of_images.colour, of_images.haze, of_images.occlusion),
        of_images.channel_order,
    )
    # Damage to pixels is mostly found beyond doubt, and so needs little of α. New content is not.
    weights = Kind.weights | {"missing_class": 2.5, "novelty": 20.0}

    @property
    def _channels_last(self) -> bool:
        return len(self.shape) == 3 and self.shape[2] <= 4 < self.shape[0]

    @property
    def _channels(self) -> int:
        return self.shape[-1 if self._channels_last else 0] if len(self.shape) == 3 else 1

    def _planes(self, inputs: torch.Tensor) -> torch.Tensor:
        """A view of shape (N, C, H, W)."""
        if inputs.ndim == 3:
            return inputs[:, None]
        return inputs.permute(0, 3, 1, 2) if self._channels_last else inputs

    def sides(self, inputs: torch.Tensor) -> tuple[int, int]:
        """The width and the height of these images."""
        planes = self._planes(inputs)
        return planes.shape[3], planes.shape[2]

    def recognises(self, number_type: str, fixed: bool) -> bool:
        sides = self.shape[:2] if self._channels_last else self.shape[-2:]
        if len(self.shape) == 2:
            return fixed and sides[0] == sides[1] >= 2 * _SMALLEST_SIDE
        return len(self.shape) == 3 and min(sides) >= _SMALLEST_SIDE

    def objection(self, number_type: str) -> str | None:
        return None if len(self.shape) in (2, 3) else "two or three axes in each example"

    def fits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 2 or shape[-1 if self._channels_last else 0] == self._channels

    def suitable_corruptions(self) -> list[str]:
        unsuited = {"colour": self._channels == 1, "channel_order": self._channels != 3}
        return [name for name in self.named_corruptions() if not unsuited.get(name)]

    def summarize(self, inputs: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        # Parts that fit the cache are quicker, on a CPU, than one large batch.
        size = (
            max(1, _CACHED_VALUES // math.prod(inputs.shape[1:])) if inputs.is_cpu else len(inputs)
        )
        return torch.cat([_summaries(part) for part in self._planes(inputs).split(size)])

    def value_range(self, summaries: torch.Tensor) -> torch.Tensor:
        lows, highs = summaries[:, : 2 * self._channels].chunk(2, 1)
        return torch.stack([lows.amin(1), highs.amax(1)], 1)

    def properties(self, summaries: torch.Tensor) -> dict[str, torch.Tensor]:
        planes = 3 if self._channels >= 3 else 1
        runs = summaries[:, 2 * self._channels :]
        level, spread = runs[:, :planes], runs[:, planes : 2 * planes].exp()
        steps = runs[:, 3 * planes + 2 :].exp()
        found = {"brightness": level[:, 0], "contrast": spread[:, 0]}
        found["sharpness"] = (steps[:, 0] + steps[:, 2 * planes]) / (2 * spread[:, 0])
        if planes == 3:
            found["colourfulness"] = torch.cat([level[:, 1:], spread[:, 1:]], 1).norm(dim=1)
            found["warmth"] = level[:, 1]
        return found

    def black_and_span(self, clean: Sequence[torch.Tensor]) -> torch.Tensor:
        """Each channel's lowest value and its range, of the shape (2, channels, 1, 1)."""
        images = [self._planes(batch) for batch in clean]
        low = torch.stack([part.amin((0, 2, 3)) for part in images]).amin(0).float()
        high = torch.stack([part.amax((0, 2, 3)) for part in images]).amax(0).float()
        return torch.stack([low, (high - low).where(high > low, 1)])[..., None, None]

    def in_unit_range(self, inputs: torch.Tensor, black_and_span: torch.Tensor) -> torch.Tensor:
        """Undo the normalisation of these images, unless they were scaled in another way."""
        unit = (self._planes(inputs).float() - black_and_span[0]) / black_and_span[1]
        if (unit - 0.5).abs().max() > 1:
            return inputs
        return (
            unit.clamp(0, 1).permute(0, 2, 3, 1)
            if self._channels_last
            else unit.clamp(0, 1).view_as(inputs)
        )

    def corrupter(self, clean: Sequence[torch.Tensor]) -> Corrupter:
        """Undoes any normalisation by channel, and keeps 8-bit images on their grid of levels."""
        images, (low, span) = self._planes(clean[0]), self.black_and_span(clean)
        first = images[: 1 + _SAMPLED_PIXELS // images[0, 0].numel()]
        gaps = ((first.float() - low) / span).transpose(0, 1).flatten(1).sort(1).values.diff(dim=1)
        levels = (1 / gaps.where(gaps > 0, 1).amin(1)).round()
        levels = levels.where(levels <= 512, 2**16).clamp_min(16).view(-1, 1, 1)

        def corrupt(corruption: Corruption, inputs: torch.Tensor, _: Any, draws: Draws) -> Any:
            unit = corruption((self._planes(inputs).float() - low) / span, draws).clamp(0, 1)
            planes = (unit * levels).round() / levels * span + low
            return planes.permute(0, 2, 3, 1) if self._channels_last else planes.view_as(inputs)

        return corrupt

    def preview(self, example: torch.Tensor, mask: torch.Tensor | None, tokenizer: Any) -> Any:
        image = self._planes(example)[0].float()
        image = image[:3] if len(image) >= 3 else image[:1]
        low, high = image.aminmax()
        if low >= 0 and high <= 1:
            low, high = torch.tensor([0, 1])
        return ((image - low) / (high - low + 1e-12) * 255).round().byte().permute(1, 2, 0).numpy()


def _summaries(images: torch.Tensor) -> torch.Tensor:
    """Level and range; detail by colour, direction and scale; and where the detail lies."""
    if min(images.shape[2:]) < 8:
        short = 0, max(0, 8 - images.shape[3]), 0, max(0, 8 - images.shape[2])
        images = functional.pad(images, short, "replicate")
    images = images.contiguous()
    pixels = images.flatten(2)
    low, high = pixels.amin(2), pixels.amax(2)
    # Detail under a thousandth of the range is below what 8 bits can hold.
    floor = floor_of(low.amin(1), high.amax(1), 1e-3)
    planes = _opponent_planes(images)
    level = planes.mean((2, 3), keepdim=True)
    planes, unit = planes.div_(floor), floor.log()
    parts = [low, high, level, *strength(planes - level / floor, unit)]
    parts += [(pixels - bound[..., None]).sign().mean((1, 2)) for bound in (low, high)]
    across, down = planes.diff(dim=3), planes.diff(dim=2)
    diagonal = across.diff(dim=2)
    finest = diagonal.diff(dim=2).diff(dim=3)
    for band in (across, down, across.diff(dim=3), down.diff(dim=2), diagonal, finest):
        parts += strength(band, unit)
    pairs = planes[:, :, :-1:2] + planes[:, :, 1::2]
    halved = (pairs[..., :-1:2] + pairs[..., 1::2]) / 4
    for band in (halved.diff(dim=3), halved.diff(dim=2), halved.diff(dim=3).diff(dim=2)):
        parts += strength(band, unit)
    for steps in (down[:, :1].abs(), across[:, :1].abs().mT):
        margins = steps[:, :, [0, 1, -2, -1]]
        halves = cell_means(margins, 4, 2)
        cells = cell_means(steps, _GRID, _GRID)
        parts += [halves.log1p() + unit, cells.log1p() + unit]
    parts.append(cell_means(halved[:, :1], _GRID, _GRID) * floor - level[:, :1])
    parts += _colours(halved) if halved.shape[1] > 1 else []
    return torch.cat([part.reshape(len(images), -1) for part in parts], 1)


def _colours(planes: torch.Tensor) -> list[torch.Tensor]:
    """Which colours go with which and with light, and their level from top to bottom."""
    flat = planes.flatten(2)
    lines = [functional.normalize(one, dim=2, eps=10) for one in (flat, flat - flat.mean(2, True))]
    bands = cell_means(planes[:, 1:], 3, 1) / 1000
    return [*((one * one.roll(1, 1)).sum(2) for one in lines), bands]


def _opponent_planes(images: torch.Tensor) -> torch.Tensor:
    """Brightness, and two colour differences, in which natural images have little detail."""
    brightness = images.mean(1, keepdim=True)
    if images.shape[1] < 3:
        return brightness
    red, green, blue = images[:, :3].split(1, 1)
    return torch.cat([brightness, red - blue, green - (red + blue) / 2], 1)
