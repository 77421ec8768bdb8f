"""The chances of the likeliest classes, for a classifier with too many for a probe to learn."""

from dataclasses import dataclass

import torch

from layerwatch.activations.answers import LIKELIEST, Answers
from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.detectors.accuracy.estimator import Estimator
from layerwatch.detectors.accuracy.f1 import class_f1
from layerwatch.detectors.accuracy.probes import confidence_cues
from layerwatch.detectors.method import Description


def answer_cues(answers: Answers, damage: torch.Tensor) -> torch.Tensor:
    sure = answers.chances[:, 0].logit(1e-7) / 3
    return torch.column_stack(
        [*confidence_cues(answers.chances), sure, damage, torch.ones_like(sure)]
    )


@dataclass(frozen=True, kw_only=True)
class ManyClassEstimator(Estimator):
    """Signs are the answer, the likeliest classes, their chances, and that the answer is right."""

    classes: int
    blend: torch.Tensor

    def examine(
        self, sensors: ChannelSummaries, values: torch.Tensor, described: Description
    ) -> torch.Tensor:
        answers = sensors.answers(values)
        correct = (answer_cues(answers, described.damage) @ self.blend).sigmoid()[:, None]
        rest = (1 - answers.chances[:, :1]).maximum(answers.chances[:, 1:].sum(1, keepdim=True))
        others = answers.chances[:, 1:] / (rest + 1e-30) * (1 - correct)
        return torch.cat([answers.classes[:, :1], answers.classes, correct, others, correct], 1)

    def judged(self, signs: torch.Tensor, heard: torch.Tensor) -> torch.Tensor:
        classes, chances = heard[:, 1:-1].split_with_sizes([LIKELIEST] * 2, 1)
        correct = (chances * (classes == signs[:, :1])).sum(1)
        return torch.column_stack([signs[:, 0], classes, chances, correct])

    def f1(self, signs: torch.Tensor, accuracy: float) -> float:
        classes, chances = signs[:, 1:-1].split_with_sizes([LIKELIEST] * 2, 1)
        return class_f1(signs[:, 0].long(), classes.long(), chances, self.classes, accuracy)
