"""What an estimate needs to know of a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.detectors.accuracy.estimate import ACCURACY
from layerwatch.detectors.method import Description


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """`reference` and `reference_f1` were counted on `size` examples.

    An example's *signs* are a row that ends with its expected score: the chance that the answer is
    right, or the size of its error. `scale` fits the mean of those to `reference`. As many clean
    examples are answered wrongly as have a chance below `threshold`, and as have an entropy above
    `most_entropy`. Unless the estimator `may_doubt`, every shift is harmful or harmless.
    """

    metric: ClassVar[str] = ACCURACY

    reference: float
    reference_f1: float | None
    size: int
    scale: float
    threshold: float | None = None
    most_entropy: float | None = None
    may_doubt: bool = True

    @abstractmethod
    def examine(
        self, sensors: ChannelSummaries, values: torch.Tensor, described: Description
    ) -> torch.Tensor:
        """Each example's signs."""

    @abstractmethod
    def judged(self, signs: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        """The signs of the same answers, if the truth is as in the signs that were `heard`."""

    @property
    def chance(self) -> float:
        """The accuracy of a guess."""
        return 0

    def f1(self, signs: torch.Tensor, accuracy: float) -> float | None:
        return None

    def alone(self, signs: torch.Tensor, shifted: bool) -> float:
        """The window's expected score without a judge, and before `scale`."""
        return float(signs[:, -1].mean())

    def variance(self, value: float, count: int) -> float:
        """Of one example's loss, among so many with this value."""
        mixed = (value * count + 1) / (count + 2)
        return mixed * (1 - mixed)

    def calibrated(self, score: float) -> float:
        """`scale` alone never lifts a window above the reference."""
        return min(score * self.scale, max(score, self.reference))

    def imbalance(self, mean_signs: torch.Tensor) -> float:
        """From 0 to 1: how surely the judge's mean signs show another balance of classes."""
        return 0

    def with_shared_errors(self, value: float) -> float:
        """A judge makes some of the network's own errors, and more of them if that is weak."""
        errs = 1.5 * (1 - self.reference) * min(1, value / (self.reference + 1e-9))
        return max(0, value - errs * max(0, self.reference - value))

    def loss(self, value: float) -> float:
        """In the units of a tolerance."""
        return self.reference - value

    def bounds(self, value: float, reach: float) -> tuple[float, float]:
        return max(0, value - reach), min(1, value + reach)
