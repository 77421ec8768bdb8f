"""Clean a set of images."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from layerwatch.activations.network import choose_device
from layerwatch.errors import InputError
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, seeded, train
from layerwatch.robustness.classifier import logits_of, pixels
from layerwatch.robustness.cleaning.changes import FAULTS, Changes, far_out
from layerwatch.robustness.cleaning.labels import repair_wrong_labels, tidy_labels

_LARGEST_SIDE = 32
_NEIGHBOURS, _CANDIDATES = 3, 2000
_LARGEST_ODD_SHARE = 0.02
_REACH = 3
_STEPS, _MOST_EPOCHS = 500, 12


def clean_images(
    images: torch.Tensor,
    labels: Sequence[Any],
    held_out: torch.Tensor | None = None,
    faults: Sequence[str] = FAULTS,
) -> tuple[torch.Tensor, list[Any], Changes]:
    """Cleaned 8-bit copies of images of shape (N, C, H, W), in which a missing pixel is NaN."""
    if images.ndim != 4 or len(images) != len(labels):
        raise InputError(
            f"Give images (N, C, H, W) and N labels, not {tuple(images.shape)} and {len(labels)}."
        )
    changes = Changes(len(images), faults)
    tidy = tidy_labels(labels.tolist() if hasattr(labels, "tolist") else labels, changes)
    cleaned = images.cpu() if images.dtype == torch.uint8 else _filled(images.cpu(), changes)
    if "missing" in faults:
        low, high = cleaned.flatten(1).aminmax(dim=1)
        changes.drop(np.flatnonzero(low == high), "missing", "a blank image")
    others = [] if held_out is None else _keys(to_bytes(pixels(held_out).cpu()))
    changes.drop_duplicates(_keys(cleaned), others)
    small = torch.cat([_thumbnails(part) for part in cleaned.split(256)])
    if "outlier" in faults and len(rows := changes.kept) > 10 * _NEIGHBOURS:
        distances = _neighbour_distances(small[rows])
        outlying = far_out(distances, _REACH) & (distances > np.median(distances))
        # A rare class may be far from all others, and still belong.
        classes = pd.factorize(tidy[rows])[0]
        outlying &= (np.bincount(classes, outlying) / np.bincount(classes))[classes] < 0.5
        changes.drop(rows[outlying], "outlier", "far from nearly all other images")
    repair_wrong_labels(tidy, partial(_chances, small), changes)
    return cleaned[changes.kept], tidy[changes.kept].tolist(), changes


def _keys(images: torch.Tensor) -> list[int]:
    return ImageSet(images, torch.zeros(len(images))).fingerprints().tolist()


def _filled(images: torch.Tensor, changes: Changes) -> torch.Tensor:
    """A missing pixel gets the mean of those around it that are there."""
    there = images.isfinite()
    values = pixels(images.where(there, 0))
    if "missing" in changes.faults:
        sums, counts = (functional.avg_pool2d(one, 3, 1, 1) for one in (values, there.float()))
        values = values.where(there, sums / counts.clamp_min(1e-6))
        lost = (~there).flatten(1).sum(1).numpy()
        changes.drop(np.flatnonzero(lost > images[0].numel() / 2), "missing", "most pixels missing")
        for row in changes.kept[lost[changes.kept] > 0]:
            changes.replace(
                row, "missing", "pixels", f"{lost[row]} missing", "their neighbours' mean"
            )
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
    images: torch.Tensor, rows: np.ndarray, classes: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    with seeded(0):
        model = small_cnn(images.shape[1:], int(classes.max()) + 1).to(choose_device())
    size = min(64, len(rows))
    # Few epochs and random shifts keep the network from memorising the wrong labels.
    epochs = min(_MOST_EPOCHS, max(2, math.ceil(_STEPS * size / len(rows))))
    settings = Training(epochs=epochs, batch_size=size, learning_rate=4e-3, max_shift=1)
    train(model, ImageSet(images[rows], torch.from_numpy(classes)), settings, adam=True)
    return logits_of(model, images[asked]).softmax(1).numpy()
