"""How far the network's activations moved, whatever the window's size."""

import math
from dataclasses import dataclass

import torch

from layerwatch.activations.sensors import ANSWERS, INPUT, Sensors
from layerwatch.detectors.default.whitening import standard_scale


@dataclass(frozen=True)
class EffectScale:
    """Clean levels and spreads of the layers' sensors; each layer weighs the same.

    A table without a model has no network to weigh its columns, so the `largest` move counts.
    """

    mean: torch.Tensor
    scale: torch.Tensor
    weights: torch.Tensor
    clean: torch.Tensor
    size: int
    largest: bool = False

    @classmethod
    def fit(cls, sensors: Sensors, values: torch.Tensor, largest: bool = False) -> EffectScale:
        runs = values.split([width for _, width in sensors.sources], 1)
        means, scales = zip(*(standard_scale(run, same_units=True) for run in runs), strict=True)
        weights = torch.cat(
            [torch.full((n,), (name not in (INPUT, ANSWERS)) / n) for name, n in sensors.sources]
        )
        mean, scale = torch.cat(means), torch.cat(scales)
        clean = _sums(values, mean, scale) / len(values)
        return cls(mean, scale, weights / weights.sum(), clean, len(values), largest)

    def sums(self, values: torch.Tensor) -> torch.Tensor:
        """Totals that add up over the batches of a window."""
        return _sums(values, self.mean, self.scale)

    def effect(self, sums: torch.Tensor, size: int) -> float:
        """Root mean square change of level and spread, less twice what sampling would give."""
        changes = (sums[:2] / size - self.clean[:2]).square().sum(0)
        variance = 2 * self.clean[2] - self.clean[:2].square().sum(0)
        luck = 2 * variance * (1 / size + 1 / self.size)
        if self.largest:
            excess = (changes - luck * math.log(2 * len(luck)))[self.weights > 0]
            return float(excess.max().clamp_min(0).sqrt())
        excess = changes - luck
        return float((excess @ self.weights.double()).clamp_min(0).sqrt())


def _sums(values: torch.Tensor, mean: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    standard = (values - mean).div_(scale).clamp_(-1e6, 1e6)
    return torch.stack(
        [standard.sum(0), standard.abs_().sum(0), standard.square_().sum(0)]
    ).double()
