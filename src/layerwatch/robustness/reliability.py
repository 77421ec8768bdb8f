"""Reliability in three parts: uncertainty, generalisation and adaptation."""

import copy
from collections.abc import Iterable, Mapping

import pandas as pd
import torch
from torch import nn
from torch.nn import functional

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import NATURAL, STRENGTHS, natural
from layerwatch.detectors.groups import group_codes
from layerwatch.errors import InputError
from layerwatch.robustness.classifier import (
    Classifier,
    logits_of,
    pixels,
    require_planes,
    with_labels,
)

_CALIBRATION_BINS = 15
_ADAPTATION_STEPS = 20


def _right(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (logits_of(model, images).argmax(1) == labels).double()


def uncertainty(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
    """Calibration, and how well the model does if it may decline its least sure answers."""
    model, labels = with_labels(model, images, labels)
    logits = logits_of(model, images).double()
    confidence, answers = logits.softmax(1).max(1)
    right = (answers == labels).double()
    bins = (confidence * _CALIBRATION_BINS).long().clamp_max(_CALIBRATION_BINS - 1)
    surest_first = right[confidence.argsort(descending=True, stable=True)]
    by_coverage = surest_first.cumsum(0) / torch.arange(1, len(right) + 1)
    errors = logits.softmax(1) - functional.one_hot(labels, logits.shape[1])
    return {
        "calibration_error": float(bins.bincount(right - confidence).abs().sum() / len(right)),
        "log_loss": float(functional.cross_entropy(logits, labels)),
        "brier_score": float(errors.square().sum(1).mean()),
        "accuracy_at_80_coverage": float(by_coverage[int(0.8 * (len(right) - 1))]),
        "area_under_risk": float(1 - by_coverage.mean()),
    }


def generalisation(
    model: nn.Module,
    images: torch.Tensor,
    labels: torch.Tensor,
    shifted: torch.Tensor,
    groups: torch.Tensor | None = None,
) -> dict[str, float]:
    """Accuracy as given, on `shifted` copies, and on the worst of `groups`, or of the classes."""
    model, labels = with_labels(model, images, labels)
    with_labels(model, shifted, labels)
    right = _right(model, images, labels)
    codes = group_codes(labels if groups is None else groups)
    assert codes is not None
    return {
        "accuracy": float(right.mean()),
        "under_shift": float(_right(model, shifted, labels).mean()),
        "worst_subpopulation": float((codes.bincount(right) / codes.bincount()).min()),
    }


def adaptation(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor, shots: Iterable[int] = (0, 1, 5)
) -> dict[int, float]:
    """Accuracy on new data after tuning a copy on so many examples of each class.

    Every figure is on the same images: those that no number of shots takes.
    """
    model, labels = with_labels(model, images, labels)
    images, shots = pixels(images).cpu(), sorted(shots)
    place = functional.one_hot(labels).cumsum(0).gather(1, labels[:, None])[:, 0]
    if not (rest := place > shots[-1]).any():
        raise InputError(f"{shots[-1]} shots of each class leave no image to measure on.")
    tuned = {
        k: _tuned(model, images[place <= k], labels[place <= k]) if k else model for k in shots
    }
    return {k: float(_right(one, images[rest], labels[rest]).mean()) for k, one in tuned.items()}


@torch.enable_grad()
def _tuned(model: Classifier, images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    """Evaluation mode keeps a few images from rewriting the batch statistics."""
    tuned = Classifier(copy.deepcopy(model.model).float(), model.meaning).eval().requires_grad_()
    device = next(tuned.parameters()).device
    optimizer = torch.optim.SGD(tuned.parameters(), 0.01, momentum=0.8)
    for _ in range(_ADAPTATION_STEPS):
        optimizer.zero_grad()
        loss = functional.cross_entropy(tuned(images.to(device)), labels.to(device))
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(tuned.parameters(), 1.0)
        optimizer.step()
    return tuned


def under_natural_corruptions(
    models: Mapping[str, nn.Module], images: torch.Tensor, labels: torch.Tensor, seed: int = 0
) -> pd.DataFrame:
    """`model, corruption, strength, accuracy`. Strength 0 is clean; all models see the same."""
    images, draws = pixels(images).cpu(), Draws(seed)
    require_planes(images, "A natural corruption")
    models = dict(models)
    for name, model in models.items():
        models[name], labels = with_labels(model, images, labels)
    clean = {name: float(_right(model, images, labels).mean()) for name, model in models.items()}
    rows = []
    for corruption in NATURAL:
        rows += [(name, corruption, 0, accuracy) for name, accuracy in clean.items()]
        for strength in STRENGTHS:
            shown = torch.cat(
                [natural(part, corruption, strength, draws) for part in images.split(250)]
            )
            for name, model in models.items():
                rows.append(
                    (name, corruption, strength, float(_right(model, shown, labels).mean()))
                )
    return pd.DataFrame(rows, columns=["model", "corruption", "strength", "accuracy"])
