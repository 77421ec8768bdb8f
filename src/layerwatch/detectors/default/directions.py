"""Which way an example lies from the clean ones, over all layers at once."""

import math
from dataclasses import dataclass

import torch
from torch.nn import functional

from layerwatch.statistics.principal_axes import principal_axes

_AXES = 128


@dataclass(frozen=True)
class Directions:
    """Layers mostly repeat each other, so their joint `axes` say more than as many of each one's.

    All directions have one length, so that no single odd example leads a window's mean.
    """

    mean: torch.Tensor
    axes: torch.Tensor

    @classmethod
    def fit(cls, features: torch.Tensor) -> Directions:
        variances, axes = principal_axes(features - (mean := features.mean(0)))
        # Halfway to white: shifts favour the wide axes, but by less than clean data does.
        scales = (variances + 1e-3 * variances.mean() + 1e-8).pow(0.25)
        return cls(mean, (axes / scales)[:, -_AXES:].contiguous())

    def __len__(self) -> int:
        return self.axes.shape[1]

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        placed = (features - self.mean) @ self.axes
        return functional.normalize(placed, eps=0.1) * math.sqrt(len(self))
