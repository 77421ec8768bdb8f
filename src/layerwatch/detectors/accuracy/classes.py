"""The chance of each class, for a classifier whose softmax is read whole."""

from dataclasses import dataclass

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.detectors.accuracy.estimator import Estimator
from layerwatch.detectors.accuracy.f1 import class_f1
from layerwatch.detectors.accuracy.probes import SecondOpinion, class_features
from layerwatch.detectors.method import Description
from layerwatch.statistics.shares import beyond_chance

# How unlike their classes examples must look, in deviations, before class balance is trusted.
_UNLIKE_FROM, _UNLIKE_FULLY = 0.3, 0.6
# An imbalance can multiply the loss that single answers show, but cannot make one out of nothing.
_MOST_MULTIPLIED = 5
_BALANCING_ROUNDS = 30
# An example looks undamaged within this many deviations, and with this chance of being right.
_USUAL_REACH, _SURE = 2.5, 0.95
# With this share of such examples, their classes show the window's true balance.
_ENOUGH_UNDAMAGED = 0.3
# Damage alone seldom moves so large a part of the judge's answers to other classes.
_SKEWED_FROM, _SKEWED_FULLY = 0.2, 0.4


@dataclass(frozen=True, kw_only=True)
class ClassEstimator(Estimator):
    """Signs are each class's chance, the answer, the layers' distances, and that it is right.

    `usual` holds the clean mean of the last two parts by answer, and `spread` their deviations.
    """

    opinions: list[SecondOpinion]
    reads_input: bool
    prior: torch.Tensor
    usual: torch.Tensor
    spread: torch.Tensor

    @property
    def classes(self) -> int:
        return len(self.prior)

    @property
    def chance(self) -> float:
        return 1 / self.classes

    def examine(
        self, sensors: ChannelSummaries, values: torch.Tensor, described: Description
    ) -> torch.Tensor:
        softmax, inner = sensors.outputs(values), class_features(described, self.reads_input)
        chances = torch.stack([one.chances(softmax, inner) for one in self.opinions]).mean(0)
        answers = softmax.argmax(1, keepdim=True)
        return torch.cat(
            [chances, answers, described.layer_distances, chances.gather(1, answers)], 1
        )

    def judged(self, signs: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        chances, answers = heard[:, : self.classes], signs[:, self.classes, None]
        return torch.cat(
            [chances, answers, heard[:, self.classes + 1 : -1], chances.gather(1, answers.long())],
            1,
        )

    def f1(self, signs: torch.Tensor, accuracy: float) -> float:
        chances, answers = signs[:, : self.classes], signs[:, self.classes].long()
        every = torch.arange(self.classes).expand_as(chances)
        return class_f1(answers, every, chances, self.classes, accuracy)

    def imbalance(self, mean_signs: torch.Tensor) -> float:
        moved = float((mean_signs[: self.classes] - self.prior).abs().sum()) / 2
        return min(1, max(0, (moved - _SKEWED_FROM) / (_SKEWED_FULLY - _SKEWED_FROM)))

    def alone(self, signs: torch.Tensor, shifted: bool) -> float:
        chances, answers = signs[:, : self.classes].double(), signs[:, self.classes].long()
        deviations = signs[:, self.classes + 1 :] - self.usual[answers]
        near = ((deviations / self.spread)[:, :-1].abs() < _USUAL_REACH).all(1)
        undamaged, moves = near & (signs[:, -1] > _SURE), deviations.mean(0)
        sizes = torch.cat([moves[:-1].abs(), -moves[-1:]]) / self.spread
        unlike = (float(sizes.max()) - _UNLIKE_FROM) / (_UNLIKE_FULLY - _UNLIKE_FROM)
        unlike = min(1, max(0, unlike)) * shifted
        believed = min(1, int(undamaged.sum()) / len(signs) / _ENOUGH_UNDAMAGED)
        prior = self.prior.lerp(_shares_beyond_chance(chances[undamaged], self.prior), believed)
        # Damage may spare some classes, so that balance can excuse a loss but never show one.
        balanced = max(
            float(_balanced(chances, one, unlike).gather(1, answers[:, None]).mean())
            for one in (self.prior, prior)
        )
        least = float(signs[:, -1].mean()) + _MOST_MULTIPLIED * min(0, float(moves[-1]))
        return max(balanced, least)


def _shares_beyond_chance(chances: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
    shares = (chances.sum(0) + 0.01 * prior) / (len(chances) + 0.01)
    return beyond_chance(shares, prior, len(chances))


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
