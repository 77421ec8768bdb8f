"""From a window's signs, and a judge's, to the value, its interval and the verdict."""

import math
from typing import NamedTuple

import torch

from layerwatch.activations.answers import Answers
from layerwatch.detectors.accuracy.estimate import AccuracyEstimate
from layerwatch.detectors.accuracy.estimator import Estimator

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
# A judge that wins nothing back knows little, and leaves this much of the estimate to ATC.
_TO_ATC, _FEW_CHANGED, _MANY_CHANGED = 0.6, 0.05, 0.25


class Heard(NamedTuple):
    """Signs of the examples `at` some positions under the judge, for each of its guesses.

    They are a sample of this `part` of the window. A judge that `may_excuse` can lower a loss.
    `remoteness` is that of the same examples without the judge. A classifier has the network's
    `answers` on the whole window, and the judge's on its sample.
    """

    at: torch.Tensor
    signs: torch.Tensor
    part: float
    may_excuse: bool
    remoteness: float
    answers: tuple[Answers, Answers] | None


def weigh_signs(
    estimator: Estimator,
    signs: torch.Tensor,
    tolerance: float,
    shifted: bool,
    strangeness: float = 0,
    heard: Heard | None = None,
) -> AccuracyEstimate:
    """`strangeness` is the error that unfamiliar inputs allow, in deviations of one score."""
    value, discord = estimator.calibrated(estimator.alone(signs, shifted)), 0.0
    if heard is not None:
        judged = torch.stack([estimator.judged(signs[heard.at], one) for one in heard.signs])
        value, discord = _with_judge(estimator, value, signs, judged, heard)
        value = estimator.bounds(value, 0)[1]
        signs = signs.index_copy(0, heard.at, judged[0])
    count, loss = len(signs), estimator.loss(value)
    variance = estimator.variance(value, count) / count
    variance += estimator.variance(estimator.reference, estimator.size) / estimator.size
    noise = _NINETY_PERCENT * math.sqrt(variance)
    own = max(_OF_SMALL_LOSS * min(abs(loss), _SMALL_LOSS), _OF_LARGE_LOSS * abs(loss))
    unknown = strangeness * math.sqrt(estimator.variance(estimator.reference, estimator.size))
    reach = math.hypot(noise, own, discord, unknown)
    harmful: bool | None = shifted and loss > tolerance
    if shifted and estimator.may_doubt and loss <= tolerance + _MARGIN * noise:
        harmful = None if max(loss, loss + reach - _LARGE_EXCESS) > tolerance else False
    (low, high), f1 = estimator.bounds(value, reach), estimator.f1(signs, value)
    return AccuracyEstimate(
        value, low, high, estimator.reference, harmful, estimator.metric, f1, estimator.reference_f1
    )


def _with_judge(
    estimator: Estimator, alone: float, signs: torch.Tensor, judged: torch.Tensor, heard: Heard
) -> tuple[float, float]:
    """The value, and how far the two estimates behind it disagree."""

    def whole(some: torch.Tensor) -> torch.Tensor:
        return signs.mean(0) + heard.part * (some.mean((0, 1)) - signs[heard.at].mean(0))

    own = whole(heard.signs)
    plain, of_judge = (estimator.calibrated(float(one[-1])) for one in (signs.mean(0), own))
    # `scale` makes up for the judge's doubt, which lifts a guess no higher than chance.
    score, level = float(whole(judged)[-1]), estimator.chance
    slope = max(0, estimator.reference - level) / max(
        1e-9, estimator.reference / estimator.scale - level
    )
    second = max(0, min(estimator.calibrated(score), level + (score - level) * slope))
    if not heard.may_excuse:
        return max(alone, second, key=estimator.loss), abs(
            estimator.loss(alone) - estimator.loss(second)
        )
    harsh = harshness(heard.remoteness)
    skewed, collapsed = (estimator.imbalance(own) * one for one in (1 - harsh, harsh))
    alone += skewed * (plain - alone)
    uncounted = second
    second += (1 - skewed) * (estimator.with_shared_errors(second) - second)
    if estimator.threshold is not None:  # A count ignores the slight doubts that any shift brings.
        before, after = ((one[..., -1] > estimator.threshold).float() for one in (signs, judged))
        counted = float(before.mean())
        lift = (1 - collapsed) * (counted - plain) / 2
        # A loss that the class balance has shown already is not added twice.
        alone = alone + lift if lift > 0 else min(alone, plain + lift)
        counted += heard.part * float(after.mean() - before[heard.at].mean())
        second += (counted - uncounted) / 2
    gap = estimator.loss(second) - estimator.loss(alone)
    alone += harsh * _within_one(gap / _SLIGHT - 1) * (second - alone)
    # The judge counts by how much of the lost confidence it has won back.
    lost, left = estimator.loss(plain), estimator.loss(of_judge)
    restored, no_worse = 1 - left / (abs(lost) + _SLIGHT), 1 + (lost - left) / _SLIGHT
    trust = _within_one((1 + restored) / 2) * _within_one(no_worse) * (1 - collapsed)
    value = max(0, alone + trust * (second - alone))
    value += _TO_ATC * (1 - _within_one(restored)) * (1 - harsh) * _pull(estimator, heard, value)
    return value, abs(gap) * (1 - harsh * trust)


def _pull(estimator: Estimator, heard: Heard, value: float) -> float:
    """Towards ATC (Garg et al., 2022). That errs upwards where the judge has other answers."""
    if estimator.most_entropy is None or heard.answers is None:
        return 0
    own, judged = heard.answers
    gap = float((own.entropy <= estimator.most_entropy).float().mean()) - value
    changed = heard.part * float((own.classes[heard.at, 0] != judged.classes[:, 0]).float().mean())
    return (
        gap
        if gap < 0
        else gap * _within_one((_MANY_CHANGED - changed) / (_MANY_CHANGED - _FEW_CHANGED))
    )


def harshness(remoteness: float) -> float:
    """From 0 to 1: how surely inputs lie where the network's own confidence means nothing."""
    return _within_one((remoteness - _HARSH_FROM) / (_HARSH_FULLY - _HARSH_FROM))


def _within_one(value: float) -> float:
    return min(1, max(0, value))
