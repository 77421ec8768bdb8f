"""The expected error of each prediction of a regression."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.detectors.accuracy.estimate import MEAN_ABSOLUTE_ERROR
from layerwatch.detectors.accuracy.estimator import Estimator
from layerwatch.detectors.accuracy.probes import class_features
from layerwatch.detectors.method import Description
from layerwatch.statistics import perceptron


@dataclass(frozen=True, kw_only=True)
class ErrorEstimator(Estimator):
    """Signs are the predictions, and the mean size of their errors.

    A probe gives the chance of each range of errors, whose means are `errors`. `unit` is the error
    of always predicting the targets' mean, which a tolerance is a part of.
    """

    metric: ClassVar[str] = MEAN_ABSOLUTE_ERROR

    probe: list[torch.Tensor]
    reads_input: bool
    errors: torch.Tensor
    unit: float

    def examine(
        self, sensors: ChannelSummaries, values: torch.Tensor, described: Description
    ) -> torch.Tensor:
        logits = perceptron.forward(self.probe, class_features(described, self.reads_input))
        return torch.column_stack([sensors.outputs(values), logits.softmax(1) @ self.errors])

    def judged(self, signs: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        """The truth lies around the judge's prediction, by Laplace's law."""
        gaps, usual = (signs - heard)[:, :-1].abs() / self.scale, heard[:, -1:] + 1e-30
        return torch.column_stack([signs[:, :-1], (gaps + usual * (-gaps / usual).exp()).mean(1)])

    def variance(self, value: float, count: int) -> float:
        return (value / self.unit) ** 2

    def calibrated(self, score: float) -> float:
        return score * self.scale

    def with_shared_errors(self, value: float) -> float:
        return value

    def loss(self, value: float) -> float:
        return (value - self.reference) / self.unit

    def bounds(self, value: float, reach: float) -> tuple[float, float]:
        return max(0, value - reach * self.unit), value + reach * self.unit
