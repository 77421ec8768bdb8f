"""Signals, such as audio, and any other numbers in which neighbours belong together."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from layerwatch.corruptions import tensors
from layerwatch.inputs.bands import floor_of, strength
from layerwatch.inputs.kind import Corrupter, Kind
from layerwatch.inputs.table import Table

SOUND_PROPERTIES = "duration (s)", "loudness (dB)", "mean frequency (Hz)", "clipped samples (%)"
_PREVIEW_WIDTH, _PREVIEW_HEIGHT = 256, 96


def sound_properties(samples: torch.Tensor, rate: int) -> torch.Tensor:
    """Those of `SOUND_PROPERTIES`, for one clip."""
    power = torch.fft.rfft(samples - samples.mean()).abs().square()
    frequency = power @ torch.fft.rfftfreq(len(samples), 1 / rate) / (power.sum() + 1e-20)
    loudness = 10 * samples.square().mean().clamp_min(1e-10).log10()
    clipped = 100 * (samples.abs() > 0.99).float().mean()
    return torch.tensor([len(samples) / rate, loudness, frequency, clipped])


class Signal(Kind):
    corruptions = (*Table.corruptions, tensors.smoothing, tensors.clipping)

    def recognises(self, number_type: str, fixed: bool) -> bool:
        return True

    def corrupter(self, clean: Sequence[torch.Tensor]) -> Corrupter:
        return tensors.standardised(clean, columns=1)

    def summarize(self, inputs: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        """Level and range, then roughness along each axis at several scales."""
        flat = inputs.reshape(len(inputs), -1)
        low, high, level = flat.amin(1), flat.amax(1), flat.mean(1)
        floor = floor_of(low, high, 1e-5)
        centred, unit = (flat - level[:, None])[:, None, None], floor.log()
        parts = [low, high, level, *strength(centred / floor, unit)]
        for axis in range(1, inputs.ndim):
            lines = inputs.movedim(axis, -1).reshape(len(inputs), 1, -1, inputs.shape[axis])
            for _ in range(5):
                band = lines
                for _ in range(3):
                    band = band.diff(dim=3) if band.shape[3] > 1 else band
                    parts += strength(band / floor, unit)
                lines = functional.avg_pool2d(lines, (1, min(3, lines.shape[3])))
        return torch.cat([part.reshape(len(inputs), -1) for part in parts], 1)

    def properties(self, summaries: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"level": summaries[:, 2], "amplitude": summaries[:, 3].exp()}

    def preview(self, example: torch.Tensor, mask: torch.Tensor | None, tokenizer: Any) -> Any:
        """A waveform, or a heat map with the longest axis running across, as of a spectrogram."""
        values = torch.atleast_1d(example[0]).float()
        lines = values.movedim(values.shape.index(max(values.shape)), -1)
        lines = lines.reshape(-1, lines.shape[-1])
        changing = (lines != lines[:, -1:]).any(0).nonzero()  # The rest is padding.
        lines = lines[:, : int(changing[-1]) + 2] if len(changing) else lines
        unit = (lines - lines.min()) / (lines.max() - lines.min() + 1e-12)
        if len(lines) > 1:
            ink = functional.adaptive_avg_pool2d(unit[None], (_PREVIEW_HEIGHT, _PREVIEW_WIDTH))[0]
        else:
            high, low = (functional.adaptive_max_pool1d(s * unit, _PREVIEW_WIDTH) for s in (1, -1))
            levels, slack = torch.linspace(0, 1, _PREVIEW_HEIGHT)[:, None], 1 / _PREVIEW_HEIGHT
            ink = ((levels <= high + slack) & (levels >= -low - slack)).float()
        paper, blue = torch.tensor([[245.0, 247, 250], [25, 75, 140]])
        return paper.lerp(blue, ink.flip(0)[..., None]).byte().numpy()
