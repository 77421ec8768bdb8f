"""Decide, without labels, whether corrections help. In doubt they do not."""

import math

import torch

from layerwatch.activations.answers import Answers
from layerwatch.detectors.adaptation.alignment import Aligned, Aligner

_SMALLEST_GAIN, _CERTAIN = 0.01, 2.5
# The sceptical judge has softer chances, and believes in this power of the apparent imbalance.
_SOFTENING, _SCEPTICISM = 0.5, 3
_ONE_ANSWER, _RESTORED = 0.7, 0.93
_MOST_IMBALANCE = 0.12


def objection(aligner: Aligner, original: torch.Tensor, aligned: Aligned) -> str | None:
    """Why a classifier should stay as it is, if it should."""
    targets, classes = aligner.targets, aligner.sensors.classes
    before, early, after = map(aligner.sensors.answers, (original, aligned.early, aligned.values))
    gains = expected_gains(before, after, after.chances)
    if gains.mean() < max(_SMALLEST_GAIN, _margin(gains)):
        return "Adapting would change too few answers for the better."
    if _information(after, classes) - _information(before, classes) < 0.01:
        return "The adapted network's answers are no clearer than the original's."
    prior = targets.prior if targets.centres is None else torch.full((classes,), 1 / classes)
    apparent = (early.classes[:, 0].bincount(minlength=classes) + 1) / prior
    sceptical = (
        after.chances**_SOFTENING * (apparent / apparent.max())[after.classes] ** _SCEPTICISM
    )
    shares = before.classes[:, 0].bincount(minlength=classes) / len(gains)
    one_answer = ((shares - prior) / (1 - prior)).max() >= _ONE_ANSWER
    restored = (after.chances[:, 0].mean() - 1 / classes) / (targets.confidence - 1 / classes)
    if expected_gains(before, after, sceptical).mean() < _SMALLEST_GAIN or (
        one_answer and restored < _RESTORED
    ):
        return "The window may hold only a few classes, and adapting would then do harm."
    return None


def objection_without_classes(
    aligner: Aligner, aligned: Aligned, novelty: tuple[torch.Tensor, torch.Tensor]
) -> str | None:
    """The same for any other network, from each example's novelty before and after."""
    (before, after), targets = novelty, aligner.targets
    clusters = targets.memberships(aligner.sensors, aligned.early).argmax(1)
    shares = clusters.bincount(minlength=len(targets.prior)) / len(clusters)
    if (shares - targets.prior).abs().sum() / 2 > _MOST_IMBALANCE + 0.7 / math.sqrt(len(clusters)):
        return "The window holds another mix of content, and adapting would then do harm."
    fall = before - after
    if fall.mean() < max(0.25, float(before.mean()) / 3, _margin(fall)):
        return "Adapting would not make the window look much more familiar."
    return None


def expected_gains(before: Answers, after: Answers, beliefs: torch.Tensor) -> torch.Tensor:
    """By example: how much likelier the new answer is than the old, under these beliefs."""
    beliefs = beliefs / (beliefs.sum(1, keepdim=True) + 1e-30)
    return beliefs[:, 0] - (beliefs * (after.classes == before.classes[:, :1])).sum(1)


def _margin(values: torch.Tensor) -> float:
    return _CERTAIN * float(values.std()) / math.sqrt(len(values))


def _information(answers: Answers, classes: int) -> float:
    """How much an example says about its answer, as a part of the most that it could."""
    chances = answers.chances / answers.chances.sum(1, keepdim=True)
    mean = torch.zeros(classes).index_add_(0, answers.classes.flatten(), chances.flatten())
    entropies = torch.special.entr(mean / len(chances)).sum(), torch.special.entr(chances).sum(1)
    return float(entropies[0] - entropies[1].mean()) / math.log(classes)
