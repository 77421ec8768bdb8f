"""Refuse labels that do not belong to their examples, or that number the classes otherwise."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from layerwatch.errors import InputError

_CERTAIN = 3.0  # In standard errors.
_FAINTEST_CORRELATION = 0.1
_FAINTEST_SKILL = 0.03
_CLEAR_GAIN = 0.05
_FEWEST_EXPECTED = 10  # Correct answers, by the model's own confidence.


def fitting_labels(
    numberings: Sequence[torch.Tensor], rows: torch.Tensor, chances: torch.Tensor
) -> torch.Tensor:
    """The numbering that best fits the model's `chances` on those rows of the reference."""
    answers = chances.argmax(1)
    classes = max(numberings, key=lambda one: int((one[rows] == answers).sum()))
    require_fitting_labels(classes[rows], chances)
    return classes


def require_fitting_labels(labels: torch.Tensor, chances: torch.Tensor) -> None:
    """A weak model passes, as does a sample too small to tell."""
    answers = chances.argmax(1)
    accuracy = float((answers == labels).double().mean())
    if better := _better_numbering(labels, answers, chances.shape[1]):
        raise InputError(
            f"The labels number the classes otherwise than the model does: it agrees with "
            f"{accuracy:.0%} of them, and calls most examples with the label {better[0]} "
            f"class {better[1]}. Number the labels as the model was trained."
        )
    if _claims_skill(chances) and _match_by_chance(labels, chances):
        raise InputError(
            f"The model agrees with {accuracy:.0%} of the labels, which chance would give. Are the "
            "labels in the same order as the examples, and has the model its trained weights?"
        )


def _claims_skill(chances: torch.Tensor) -> bool:
    """A model that expects to do no better than one constant answer cannot judge labels."""
    expected, constant = chances.amax(1), float(chances.mean(0).max())
    gain = float(expected.mean()) - constant
    return gain > _FAINTEST_SKILL * (1 - constant) and float(expected.sum()) >= _FEWEST_EXPECTED


def _match_by_chance(labels: torch.Tensor, chances: torch.Tensor) -> bool:
    """Whether the chances correlate with the labels no more than with shuffled ones, and surely
    less than the model's own confidence claims.
    """
    truth = functional.one_hot(labels, chances.shape[1]).to(chances)
    said, truth = chances - chances.mean(0), truth - truth.mean(0)
    if not (scale := float(said.norm() * truth.norm())):
        return False
    correlation = float((said * truth).sum()) / scale
    error = math.sqrt(float(((said.T @ said) * (truth.T @ truth)).sum()) / len(labels)) / scale
    claimed = min(1, float(said.norm() / truth.norm()))
    expected = max(_FAINTEST_CORRELATION, claimed / 2)
    return correlation < min(_CERTAIN * error, expected - 2 * error)


def _better_numbering(
    labels: torch.Tensor, answers: torch.Tensor, classes: int
) -> tuple[int, int] | None:
    """A label and the class that it stands for, if renumbering clearly helps.

    Each half of the examples is judged by the numbering that suits the other half.
    """
    from scipy.optimize import linear_sum_assignment

    renumbered, half = labels.clone(), torch.arange(len(labels)) % 2
    for side in (0, 1):
        pairs = (labels * classes + answers)[half != side]
        counts = pairs.bincount(minlength=classes**2).view(classes, classes).numpy()
        best = linear_sum_assignment(counts + np.eye(classes) / 2, maximize=True)[1]
        renumbered[half == side] = torch.from_numpy(best)[labels[half == side]]
    was, now = labels == answers, renumbered == answers
    gained, lost = int((now & ~was).sum()), int((was & ~now).sum())
    # A model with one favourite answer gains from renumbering too, but only up to that share.
    favourite = float(labels.bincount().max()) / len(labels)
    clear = gained - lost > max(_CLEAR_GAIN * len(labels), _CERTAIN * math.sqrt(gained + lost))
    if not clear or now.double().mean() <= (1 + favourite) / 2:
        return None
    pair = int((labels * classes + answers)[now & ~was].mode().values)
    return divmod(pair, classes)
