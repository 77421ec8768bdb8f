"""Clean a set of images."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from layerwatch.activations.devices import choose_device, seeded
from layerwatch.errors import InputError
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train
from layerwatch.robustness.classifier import logits_of, pixels
from layerwatch.robustness.cleaning.changes import FAULTS, Changes, far_out
from layerwatch.robustness.cleaning.duplicates import drop_copies
from layerwatch.robustness.cleaning.labels import repair_wrong_labels
from layerwatch.robustness.cleaning.spelling import tidy_labels

_LARGEST_SIDE = 32
_NEIGHBOURS, _CANDIDATES = 3, 2000
_LARGEST_ODD_SHARE = 0.02
_REACH = 3
_STATIC, _PICTURE = 0.12, 0.5
_STEPS, _MOST_EPOCHS = 500, 12


def clean_images(
    images: torch.Tensor,
    labels: Sequence[Any],
    held_out: torch.Tensor | None = None,
    faults: Sequence[str] = FAULTS,
    device: str = "auto",
) -> tuple[torch.Tensor, list[Any], Changes]:
    """Repair what images themselves show to be wrong, and list what is only suspect.

    Args:
        images: Of shape (N, C, H, W), in 8 bits or from 0 to 1. A missing pixel is NaN.
        labels: Each image's class, as a number or a name.
        held_out: The images of another split, which must not be in this one.
        faults: Any of `missing`, `spelling`, `duplicate`, `outlier` and `wrong_label`.
        device: Where a small network is trained to check the labels; `auto` is any accelerator.

    Returns:
        Cleaned 8-bit copies of the images, their labels, and the changes and suspicions.
    """
    if images.ndim != 4 or len(images) != len(labels):
        raise InputError(
            f"Give images (N, C, H, W) and N labels, not {tuple(images.shape)} and {len(labels)}."
        )
    changes, place = Changes(len(images), faults), choose_device(device)
    tidy = tidy_labels(labels.tolist() if hasattr(labels, "tolist") else labels, changes)
    cleaned = images.cpu() if images.dtype == torch.uint8 else _filled(images.cpu(), changes)
    low, high = cleaned.flatten(1).aminmax(dim=1)
    blank = (low == high).numpy()
    if "missing" in faults:
        _drop_unless_usual(blank, blank, tidy, "missing", "a blank image", changes)
    others = [] if held_out is None else _keys(to_bytes(pixels(held_out).cpu()))
    drop_copies(_keys(cleaned), tidy.tolist(), ~blank, others, changes)
    small = torch.cat([_thumbnails(part) for part in cleaned.split(256)])
    if "outlier" in faults and len(rows := changes.kept) > 10 * _NEIGHBOURS:
        distances, outlying = _neighbour_distances(small[rows]), np.zeros(len(small), bool)
        outlying[rows] = far_out(distances, _REACH) & (distances > np.median(distances))
        smoothness = np.concatenate([_smoothness(part) for part in cleaned.split(256)])
        static = (smoothness < _STATIC) & (np.median(smoothness) > _PICTURE)
        _drop_unless_usual(outlying, static, tidy, "outlier", "unlike the other images", changes)
    repair_wrong_labels(tidy, small.flatten(1).numpy(), partial(_chances, place, small), changes)
    return cleaned[changes.kept], tidy[changes.kept].tolist(), changes


def _drop_unless_usual(
    odd: np.ndarray, sure: np.ndarray, labels: np.ndarray, fault: str, cause: str, changes: Changes
) -> None:
    """What is odd among all images may be usual in its class, and then it belongs there."""
    rows = changes.kept
    classes = pd.factorize(labels[rows])[0]
    shares = (np.bincount(classes, odd[rows]) / np.bincount(classes))[classes]
    for row in rows[odd[rows] & (shares < 0.5)]:
        changes.drop([row], fault, cause, sure[row])


def _smoothness(images: torch.Tensor) -> np.ndarray:
    """The correlation of adjacent pixels, which is high in any picture and 0 in static."""
    centred = images - images.float().mean((2, 3), keepdim=True)
    together = (centred[..., 1:] * centred[..., :-1]).mean((1, 2, 3))
    return (together / centred.square().mean((1, 2, 3))).nan_to_num(1).numpy()


def _keys(images: torch.Tensor) -> list[int]:
    return ImageSet(images, torch.zeros(len(images))).fingerprints().tolist()


def _filled(images: torch.Tensor, changes: Changes) -> torch.Tensor:
    """A missing pixel gets the mean of those around it, since 8 bits cannot hold NaN."""
    there = images.isfinite()
    values = pixels(images.where(there, 0))
    sums, counts = (functional.avg_pool2d(one, 3, 1, 1) for one in (values, there.float()))
    values = values.where(there, sums / counts.clamp_min(1e-6))
    lost = (~there).flatten(1).sum(1).numpy()
    changes.drop(np.flatnonzero(lost > images[0].numel() / 2), "missing", "most pixels missing")
    for row in changes.kept[lost[changes.kept] > 0]:
        changes.replace(row, "missing", "pixels", f"{lost[row]} missing", "their neighbours' mean")
    return to_bytes(values)


def _thumbnails(images: torch.Tensor) -> torch.Tensor:
    sides = [max(4, min(side, _LARGEST_SIDE)) for side in images.shape[2:]]
    return to_bytes(functional.interpolate(to_unit(images), sides, mode="area"))


def _neighbour_distances(images: torch.Tensor) -> np.ndarray:
    """To a neighbour in an even sample that is far enough down the list to expose odd clusters."""
    sample = to_unit(images[:: math.ceil(len(images) / _CANDIDATES)]).flatten(1)
    parts = (torch.cdist(to_unit(part).flatten(1), sample) for part in images.split(2048))
    rank = max(_NEIGHBOURS, int(_LARGEST_ODD_SHARE * len(sample)))
    return torch.cat([part.kthvalue(rank).values for part in parts]).numpy()


def _chances(
    device: torch.device,
    images: torch.Tensor,
    rows: np.ndarray,
    classes: np.ndarray,
    asked: np.ndarray,
) -> np.ndarray:
    with seeded(0):
        model = small_cnn(images.shape[1:], int(classes.max()) + 1).to(device)
    size = min(64, len(rows))
    # Few epochs and random shifts keep the network from memorising the wrong labels.
    epochs = min(_MOST_EPOCHS, max(2, math.ceil(_STEPS * size / len(rows))))
    settings = Training(epochs=epochs, batch_size=size, learning_rate=4e-3, max_shift=1)
    train(model, ImageSet(images[rows], torch.from_numpy(classes)), settings, adam=True)
    return logits_of(model, images[asked]).softmax(1).numpy()
