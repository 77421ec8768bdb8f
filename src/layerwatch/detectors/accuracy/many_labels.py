"""The chance of each label, for a model that gives several at once."""

import math
from dataclasses import dataclass

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.detectors.accuracy.estimator import Estimator
from layerwatch.detectors.accuracy.f1 import with_mean
from layerwatch.detectors.default.whitening import soften
from layerwatch.detectors.method import Description


def label_cues(logits: torch.Tensor, damage: torch.Tensor, rates: torch.Tensor) -> torch.Tensor:
    """For each example and label: its logit and its rate, and what damage makes of both."""
    own = torch.stack(
        [logits.clamp(-20, 20) / 3, soften(logits, 2), rates.logit(1e-3).expand_as(logits)], 2
    )
    mixed = (own[..., 1:, None] * damage[:, None, None]).flatten(2)
    return torch.cat([own, mixed, torch.ones_like(logits)[..., None]], 2)


def label_f1(said: torch.Tensor, chances: torch.Tensor) -> float:
    return float(2 * (said * chances).sum() / (said.sum() + chances.sum()).clamp_min(1e-9))


@dataclass(frozen=True, kw_only=True)
class ManyLabelEstimator(Estimator):
    """Signs are each label's decision, each label's chance, and the part that is right."""

    gives_chances: bool
    rates: torch.Tensor
    blend: torch.Tensor

    @property
    def chance(self) -> float:
        return 0.5

    def logits(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.logit(1e-7) if self.gives_chances else outputs

    def examine(
        self, sensors: ChannelSummaries, values: torch.Tensor, described: Description
    ) -> torch.Tensor:
        logits = self.logits(sensors.outputs(values))
        chances = (label_cues(logits, described.damage, self.rates) @ self.blend).sigmoid()
        return _signs((logits > 0).float(), chances)

    def judged(self, signs: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        return _signs(signs[:, : len(self.rates)], heard[:, len(self.rates) : -1])

    def f1(self, signs: torch.Tensor, accuracy: float) -> float:
        said, chances = signs[:, :-1].chunk(2, 1)
        return label_f1(said, (said - with_mean((said - chances).abs(), 1 - accuracy)).abs())

    def variance(self, value: float, count: int) -> float:
        """Labels of one example err together, so they count as the root of their number."""
        return super().variance(value, count) / math.sqrt(len(self.rates))


def _signs(said: torch.Tensor, chances: torch.Tensor) -> torch.Tensor:
    return torch.column_stack([said, chances, 1 - (said - chances).abs().mean(1)])
