"""Distances to the nearest adversarial example: equations 2 to 6 of Namiot and Romanov (2024)."""

from dataclasses import dataclass

import torch
from torch import nn

from layerwatch.errors import require
from layerwatch.robustness.attacks.black_box import foolbox_attack
from layerwatch.robustness.attacks.budget import Budget, lengths
from layerwatch.robustness.classifier import batches, frozen, logits_of, per_image, with_labels

# Foolbox's fast minimum-norm attack in L2 stops far from the boundary even of a linear model.
_MINIMAL = {"linf": "LInfFMNAttack", "l2": "DDNAttack"}
_BISECTIONS = 8


@dataclass(frozen=True)
class Nearest:
    """Upper bounds: 0 for an image that is already wrong, and infinity where none was found."""

    distances: torch.Tensor
    images: torch.Tensor

    @property
    def found(self) -> float:
        return float(self.distances.isfinite().double().mean())

    @property
    def mean(self) -> float:
        """Over the images where one was found."""
        return float(self.distances[self.distances.isfinite()].mean())

    @property
    def median(self) -> float:
        return float(self.distances.median())


def nearest_adversarial(
    model: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    norm: str,
    *,
    targeted: bool = False,
    steps: int = 60,
) -> Nearest:
    """The way to any class but `labels` or, if `targeted`, to those classes."""
    name = _MINIMAL[Budget(norm, 0).norm]
    criteria = require("foolbox", "robustness").criteria
    goal = criteria.TargetedMisclassification if targeted else criteria.Misclassification
    model, labels = with_labels(model, images, labels)
    distances, found = [], []
    with frozen(model) as device:
        for some, classes in batches(device, images, labels):
            moved = foolbox_attack(name, model, some, goal(classes), steps=steps, gamma=0.2)
            before, after = ((model(x).argmax(1) == classes) == targeted for x in (some, moved))
            short = some
            for _ in range(_BISECTIONS):
                middle = (short + moved) / 2
                fools = per_image((model(middle).argmax(1) == classes) == targeted, some)
                short, moved, after = (
                    short.where(fools, middle),
                    middle.where(fools, moved),
                    after | fools.flatten(),
                )
            moved[before] = some[before]
            distances.append(lengths(moved - some, norm).where(before | after, torch.inf).cpu())
            found.append(moved.cpu())
    return Nearest(torch.cat(distances), torch.cat(found))


def pointwise_robustness(
    model: nn.Module, images: torch.Tensor, norm: str = "linf", steps: int = 60
) -> torch.Tensor:
    """An upper bound on how far each image is from changing the model's own answer."""
    answers = logits_of(model, images).argmax(1)
    return nearest_adversarial(model, images, answers, norm, steps=steps).distances


def adversarial_frequency(robustness: torch.Tensor, epsilon: float) -> float:
    """The share of images whose pointwise robustness is at most `epsilon`."""
    return float((robustness <= epsilon).double().mean())


def adversarial_severity(robustness: torch.Tensor, epsilon: float) -> float:
    """Their mean pointwise robustness; NaN if there are none. Lower is worse."""
    return float(robustness[robustness <= epsilon].mean())
