"""Decide, without labels, whether corrections help. In doubt they do not."""

import math

import torch

from layerwatch.detectors.adaptation.alignment import Aligned, Aligner
from layerwatch.detectors.default.novelty import Novelty

_SMALLEST_GAIN, _CERTAIN = 0.01, 2.5
_MOST_IMBALANCE = 0.12
# So large a gain, with this much of the clean confidence back, outweighs another class balance.
_LARGE_GAIN, _RESTORED = 0.35, 0.9
# In clean deviations of novelty: a window is strange above the first, and the second is a fall.
_STRANGE, _CLEAR_FALL = 2.5, 0.5

_OTHER_MIX = "The window may hold another mix of content, and adapting would then do harm."
_NO_NEARER = "Adapting would not make the window look familiar."


def objection(
    aligner: Aligner, novelty: Novelty, original: torch.Tensor, aligned: Aligned
) -> str | None:
    """Why the network should stay as it is, if it should. `original` has its own values."""
    before, after = (novelty(aligner.sensors, one) for one in (original, aligned.values))
    fall = before - after
    if not aligner.targets.confidence:  # It has no answers to judge by.
        if _imbalanced(aligner, aligned.early):
            return _OTHER_MIX
        needed = max(_CLEAR_FALL / 2, float(before.mean()) / 3, _margin(fall))
        spread_again = _imbalanced(aligner, original) and after.mean() < _CLEAR_FALL / 2
        return None if spread_again or fall.mean() >= needed else _NO_NEARER
    gains = _expected_gains(aligner, original, aligned.values)
    if gains.mean() < max(_SMALLEST_GAIN, _margin(gains)):
        return "Adapting would change too few answers for the better."
    # Under such damage, a window of one class cannot be told from one of all classes.
    if after.mean() > _STRANGE * (1 - len(after) ** -0.5) and fall.mean() < _CLEAR_FALL:
        return _NO_NEARER
    outweighed = gains.mean() > _LARGE_GAIN and restored(aligner, aligned) > _RESTORED
    return _OTHER_MIX if _imbalanced(aligner, aligned.values) and not outweighed else None


def restored(aligner: Aligner, aligned: Aligned) -> float:
    """A classifier's confidence above chance, as a part of that on clean data."""
    chance, sure = 1 / aligner.sensors.classes, aligner.sensors.answers(aligned.values).chances
    return (float(sure[:, 0].mean()) - chance) / max(1e-6, aligner.targets.confidence - chance)


def _expected_gains(aligner: Aligner, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
    """By example: how much likelier the adapted network finds its own answer than the old one."""
    old, new = map(aligner.sensors.answers, (before, after))
    return new.chances[:, 0] - (new.chances * (new.classes == old.classes[:, :1])).sum(1)


def _imbalanced(aligner: Aligner, values: torch.Tensor) -> bool:
    prior, count = aligner.targets.prior, len(values)
    clusters = aligner.targets.memberships(aligner.sensors, values).argmax(1)
    moved = (clusters.bincount(minlength=len(prior)) / count - prior).abs().sum() / 2
    return bool(moved > _MOST_IMBALANCE + 0.4 * prior.sqrt().sum() / math.sqrt(count))


def _margin(values: torch.Tensor) -> float:
    return _CERTAIN * float(values.std()) / math.sqrt(len(values))
