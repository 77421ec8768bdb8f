"""Signals, such as audio, and any other numbers in which neighbours belong together."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from layerwatch.corruptions import tensors
from layerwatch.inputs.bands import floor_of, strength
from layerwatch.inputs.kind import Corrupter, Kind
from layerwatch.inputs.table import Table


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
