"""The chance that each answer is right, and from it a window's accuracy."""

import math
from dataclasses import dataclass

import torch

from layerwatch.detectors.accuracy.estimate import AccuracyEstimate
from layerwatch.detectors.method import Description
from layerwatch.statistics import perceptron

_NINETY_PERCENT = 1.645
# How unlike their classes examples must look, in deviations, before class balance is trusted.
_UNLIKE_FROM, _UNLIKE_FULLY = 0.3, 0.6
# An imbalance can multiply the loss that single answers show, but cannot make one out of nothing.
_MOST_MULTIPLIED = 5
# The model's own error, as a share of the estimated loss and outright for unlike examples.
_RELATIVE_ERROR, _OUTRIGHT_ERROR = 0.3, 0.02
_BALANCING_ROUNDS = 30
# An example looks undamaged within this many deviations, and with this chance of being right.
_USUAL_REACH, _SURE = 2.5, 0.95
# With this share of such examples, their classes show the window's true balance.
_ENOUGH_UNDAMAGED = 0.3


@dataclass(frozen=True)
class SecondOpinion:
    """A probe names the class from the inner layers; `blend` weighs that with the softmax."""

    probe: list[torch.Tensor]
    blend: torch.Tensor

    def chances(self, softmax: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        """Each class's chance of being the true one."""
        opinion, answers = self.opinion(features), softmax.argmax(1, keepdim=True)
        correct = (cues(softmax, opinion) @ self.blend).sigmoid()[:, None]
        others = (opinion + 1e-4).scatter(1, answers, 0)
        return (others / others.sum(1, keepdim=True) * (1 - correct)).scatter(1, answers, correct)

    def opinion(self, features: torch.Tensor) -> torch.Tensor:
        return perceptron.forward(self.probe, features).softmax(1)


def class_features(described: Description, reads_input: bool) -> torch.Tensor:
    return described.features if reads_input else described.layer_features


def cues(softmax: torch.Tensor, opinion: torch.Tensor) -> torch.Tensor:
    """How sure the model is, how much the probe agrees, and a constant."""
    best, agreed = softmax.topk(2), opinion.gather(1, softmax.argmax(1, keepdim=True))[:, 0]
    lead = -best.values.clamp_min(1e-7).log().diff()[:, 0]
    entropy = -torch.xlogy(softmax, softmax).sum(1)
    own = lead.log1p(), (entropy + 1e-4).log() / 3, best.values[:, 0]
    return torch.stack([*own, agreed, agreed.logit(1e-3) / 3, torch.ones_like(lead)], 1)


@dataclass(frozen=True)
class AccuracyEstimator:
    """`usual` holds the clean mean of each distance, and of the chance of being right, by answer.

    `accuracy` was counted on `size` calibration examples, and `scale` fits their estimate to it.
    """

    opinions: list[SecondOpinion]
    reads_input: bool
    prior: torch.Tensor
    usual: torch.Tensor
    spread: torch.Tensor
    accuracy: float
    size: int
    scale: float

    @property
    def classes(self) -> int:
        return len(self.prior)

    def examine(self, values: torch.Tensor, described: Description) -> torch.Tensor:
        """By example: each class's chance, its answer, its distances, and that it is right."""
        softmax, inner = values[:, -self.classes :], class_features(described, self.reads_input)
        chances = torch.stack([one.chances(softmax, inner) for one in self.opinions]).mean(0)
        answers = softmax.argmax(1, keepdim=True)
        return torch.cat(
            [chances, answers, described.layer_distances, chances.gather(1, answers)], 1
        )

    def estimate(self, examined: torch.Tensor, tolerance: float, shifted: bool) -> AccuracyEstimate:
        chances, answers = examined[:, : self.classes].double(), examined[:, self.classes].long()
        correct, count = float(examined[:, -1].mean()), len(examined)
        deviations = examined[:, self.classes + 1 :] - self.usual[answers]
        near = ((deviations / self.spread)[:, :-1].abs() < _USUAL_REACH).all(1)
        undamaged, moves = near & (examined[:, -1] > _SURE), deviations.mean(0)
        sizes = torch.cat([moves[:-1].abs(), -moves[-1:]]) / self.spread
        unlike = (float(sizes.max()) - _UNLIKE_FROM) / (_UNLIKE_FULLY - _UNLIKE_FROM)
        unlike = min(1, max(0, unlike)) * shifted
        believed = min(1, int(undamaged.sum()) / count / _ENOUGH_UNDAMAGED)
        prior = self.prior.lerp(_shares_beyond_chance(chances[undamaged], self.prior), believed)
        # Damage may spare some classes, so that balance can excuse a loss but never show one.
        balanced = max(
            float(_balanced(chances, one, unlike).gather(1, answers[:, None]).mean())
            for one in (self.prior, prior)
        )
        correct = max(balanced, correct + _MOST_MULTIPLIED * min(0, float(moves[-1])))
        value = min(correct * self.scale, max(correct, self.accuracy))
        mixed = (value * count + 1) / (count + 2)
        noise = mixed * (1 - mixed) / count + self.accuracy * (1 - self.accuracy) / self.size
        own_error = _RELATIVE_ERROR * abs(self.accuracy - value) + _OUTRIGHT_ERROR * unlike
        reach = math.hypot(_NINETY_PERCENT * noise**0.5, own_error)
        harmful = shifted and self.accuracy - value > tolerance
        bounds = max(0, value - reach), min(1, value + reach)
        return AccuracyEstimate(value, *bounds, self.accuracy, harmful)


def _shares_beyond_chance(chances: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
    """The classes' shares, shrunk towards `prior` by what sampling alone would give."""
    shares = (chances.sum(0) + 0.01 * prior) / (len(chances) + 0.01)
    imbalance = len(chances) * float(((shares - prior).square() / prior).sum())
    return prior.lerp(shares, max(0, 1 - (len(prior) - 1) / max(imbalance, 1e-9)))


def _balanced(chances: torch.Tensor, prior: torch.Tensor, trust: float) -> torch.Tensor:
    """A damaged input tends to get one favourite answer. So rescale the chances until the
    classes are nearer their true shares, by as much as the window's size can show.
    """
    shares = chances.mean(0)
    wanted = (shares - trust * (_shares_beyond_chance(chances, prior) - prior)).clamp_min(0)
    for _ in range(_BALANCING_ROUNDS if trust else 0):
        chances = (chances + 1e-9) * (wanted + 1e-9) / (chances.mean(0) + 1e-9)
        chances = chances / chances.sum(1, keepdim=True)
    return chances
