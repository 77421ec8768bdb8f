"""Refuse labels that do not belong to their examples, or that number the classes otherwise."""

import math

import numpy as np
import torch
from torch.nn import functional

from layerwatch.activations.answers import Answers
from layerwatch.errors import InputError

_CERTAIN = 3.0  # In standard errors.
_FAINTEST_CORRELATION = 0.1
_FAINTEST_SKILL = 0.03
_CLEAR_GAIN = 0.05
_FEWEST_EXPECTED = 10  # Correct answers, by the model's own confidence.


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


def require_agreement(labels: torch.Tensor, answers: Answers) -> None:
    """The same for so many classes that most have no example."""
    expected, agreed = answers.chances[:, 0].sum(), (answers.classes[:, 0] == labels).sum()
    if expected >= _FEWEST_EXPECTED and agreed < expected / 10:
        raise InputError(
            f"The model agrees with {agreed / len(labels):.0%} of the labels. Are they in the same "
            "order as the examples? If they are names, list all names in the model's order with "
            "classes=."
        )


def require_fitting_targets(truth: torch.Tensor, outputs: torch.Tensor, regression: bool) -> None:
    """The same for a regression's targets, and for the marks of a multi-label model."""
    said, true = (one - one.mean(0) for one in (outputs.double(), truth.double()))
    correlations = (said * true).sum(0) / (said.norm(dim=0) * true.norm(dim=0) + 1e-30)
    varied = (said.norm(dim=0) * true.norm(dim=0)) > 0
    error = 1 / math.sqrt(len(truth) * max(1, int(varied.sum())))
    if varied.any() and correlations[varied].mean() < min(
        _CERTAIN * error, 2 * _FAINTEST_CORRELATION - 2 * error
    ):
        raise InputError(
            "The model's outputs do not follow the labels. Are the labels' rows and columns in the "
            "order of the examples and of the outputs, and has the model its trained weights?"
        )
    missed, spread = (outputs - truth).abs().mean(), true.abs().mean()
    if regression and missed > 2 * spread:
        raise InputError(
            f"The model misses its targets by {missed:.3g} on average, and their mean alone would "
            f"miss by {spread:.3g}. Give the targets in the units of the model's output."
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
