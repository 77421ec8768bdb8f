"""What the estimators of all tasks share: the value, its interval and the verdict."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.detectors.accuracy.estimate import ACCURACY, AccuracyEstimate
from layerwatch.detectors.method import Description

_NINETY_PERCENT = 1.645
# The estimator's own error is the first share of a loss up to the limit, and at least the second.
_OF_SMALL_LOSS, _SMALL_LOSS, _OF_LARGE_LOSS = 0.7, 0.15, 0.3
# A loss must pass the tolerance by this part of the sampling error to be called harmful.
_MARGIN = 0.75
# It is not called harmless if its interval passes the tolerance by this much.
_LARGE_EXCESS = 0.06
# Differences of confidence below this say little about which network is the better.
_SLIGHT = 0.03
# Under damage so harsh, one favourite answer is a collapse, and no change of class balance.
_HARSH_FROM, _HARSH_FULLY = 3, 6


class Heard(NamedTuple):
    """Signs of the examples `at` some positions under the judge, for each of its guesses.

    They are a sample of this `part` of the window. A judge that `may_excuse` can lower a loss.
    `remoteness` is that of the same examples without the judge.
    """

    at: torch.Tensor
    signs: torch.Tensor
    part: float
    may_excuse: bool
    remoteness: float


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """`reference` and `reference_f1` were counted on `size` examples.

    An example's *signs* are a row that ends with its expected score: the chance that the answer is
    right, or the size of its error. `scale` fits the mean of those to `reference`. Unless it
    `may_doubt`, every shift is either harmful or harmless.
    """

    metric: ClassVar[str] = ACCURACY

    reference: float
    reference_f1: float | None
    size: int
    scale: float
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

    def estimate(
        self,
        signs: torch.Tensor,
        tolerance: float,
        shifted: bool,
        strangeness: float = 0,
        heard: Heard | None = None,
    ) -> AccuracyEstimate:
        """`strangeness` is the error that unfamiliar inputs allow, in deviations of one score."""
        value, discord = self.calibrated(self.alone(signs, shifted)), 0.0
        if heard is not None:
            judged = torch.stack([self.judged(signs[heard.at], one) for one in heard.signs])
            value, discord = self._with_judge(value, signs, judged, heard)
            signs = signs.index_copy(0, heard.at, judged[0])
        count, loss = len(signs), self.loss(value)
        variance = self.variance(value, count) / count
        variance += self.variance(self.reference, self.size) / self.size
        noise = _NINETY_PERCENT * math.sqrt(variance)
        own = max(_OF_SMALL_LOSS * min(abs(loss), _SMALL_LOSS), _OF_LARGE_LOSS * abs(loss))
        unknown = strangeness * math.sqrt(self.variance(self.reference, self.size))
        reach = math.hypot(noise, own, discord, unknown)
        harmful: bool | None = shifted and loss > tolerance
        if shifted and self.may_doubt and loss <= tolerance + _MARGIN * noise:
            harmful = None if max(loss, loss + reach - _LARGE_EXCESS) > tolerance else False
        (low, high), f1 = self.bounds(value, reach), self.f1(signs, value)
        return AccuracyEstimate(
            value, low, high, self.reference, harmful, self.metric, f1, self.reference_f1
        )

    def _with_judge(
        self, alone: float, signs: torch.Tensor, judged: torch.Tensor, heard: Heard
    ) -> tuple[float, float]:
        """The value, and how far the two estimates behind it disagree."""

        def whole(some: torch.Tensor) -> torch.Tensor:
            return signs.mean(0) + heard.part * (some.mean((0, 1)) - signs[heard.at].mean(0))

        own = whole(heard.signs)
        plain, of_judge = (self.calibrated(float(one[-1])) for one in (signs.mean(0), own))
        # `scale` makes up for the judge's doubt, which lifts a guess no higher than chance.
        score, level = float(whole(judged)[-1]), self.chance
        slope = max(0, self.reference - level) / max(1e-9, self.reference / self.scale - level)
        second = max(0, min(self.calibrated(score), level + (score - level) * slope))
        if not heard.may_excuse:
            return max(alone, second, key=self.loss), abs(self.loss(alone) - self.loss(second))
        harsh = _within_one((heard.remoteness - _HARSH_FROM) / (_HARSH_FULLY - _HARSH_FROM))
        skewed, collapsed = (self.imbalance(own) * one for one in (1 - harsh, harsh))
        alone += skewed * (plain - alone)
        second += (1 - skewed) * (self.with_shared_errors(second) - second)
        # The judge counts by how much of the lost confidence it has won back.
        lost, left = self.loss(plain), self.loss(of_judge)
        restored, no_worse = 1 - left / (abs(lost) + _SLIGHT), 1 + (lost - left) / _SLIGHT
        trust = _within_one((1 + restored) / 2) * _within_one(no_worse) * (1 - collapsed)
        return alone + trust * (second - alone), abs(self.loss(alone) - self.loss(second))


def _within_one(value: float) -> float:
    return min(1, max(0, value))
