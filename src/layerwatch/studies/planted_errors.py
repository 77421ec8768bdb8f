"""Plant each kind of fault in training data, and measure what repairing it earns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from layerwatch.activations.devices import choose_device, seeded
from layerwatch.errors import require
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train
from layerwatch.robustness.attacks.worst_case import worst_case
from layerwatch.robustness.cleaning.changes import FAULTS, SUSPECTED, Changes
from layerwatch.robustness.cleaning.images import clean_images
from layerwatch.robustness.cleaning.tables import clean_table

SHARE = 0.1

_STEPS = 200
_TABLE_EPSILON = 0.25


@dataclass(frozen=True)
class _Kind:
    """`judge` trains on inputs and labels, and gives accuracy as it is and under attack."""

    name: str
    outliers: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    clean: Callable[[np.ndarray, np.ndarray, str], tuple[np.ndarray, Any, Changes]]
    judge: Callable[[np.ndarray, Any], tuple[float, float]]


def plant(
    kind: _Kind, inputs: np.ndarray, labels: np.ndarray, fault: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Faulty copies, and the rows at fault: a tenth of them, or a hundredth for outliers."""
    generator, inputs, labels = np.random.default_rng(0), inputs.copy(), labels.copy()
    count = math.ceil(len(labels) * SHARE * (0.1 if fault == "outlier" else 1))
    rows, names = generator.choice(len(labels), count, replace=False), np.unique(labels)
    match fault:
        case "missing":
            inputs[rows] = np.where(
                generator.random(inputs[rows].shape) < 0.3, np.nan, inputs[rows]
            )
        case "spelling":
            forms = (str.upper, " {}".format, lambda name: name.replace(" ", "_"))
            labels[rows] = [forms[row % len(forms)](labels[row]) for row in rows]
        case "duplicate":
            copied = np.resize(rows[: math.ceil(count / 10)], count)
            rows = len(labels) + np.arange(count)
            inputs, labels = (np.concatenate([one, one[copied]]) for one in (inputs, labels))
        case "outlier":
            inputs[rows] = kind.outliers(inputs[rows], generator)
        case "wrong_label":
            moved = np.searchsorted(names, labels[rows]) + generator.integers(1, len(names), count)
            labels[rows] = names[moved % len(names)]
    return inputs, labels, rows


def _study(kind: _Kind, inputs: np.ndarray, labels: np.ndarray) -> list[tuple[Any, ...]]:
    untouched = kind.judge(inputs, labels)
    rows: list[tuple[Any, ...]] = [(kind.name, "none", 0, *[np.nan] * 4, *untouched, *untouched)]
    for fault in FAULTS:
        dirty, names, planted = plant(kind, inputs, labels, fault)
        repaired, tidy, changes = kind.clean(dirty, names, fault)
        listed = changes.table
        rates = *_rates(listed, planted), *_rates(listed[listed["action"] != SUSPECTED], planted)
        figures = (
            *kind.judge(np.nan_to_num(dirty), names),
            *kind.judge(np.nan_to_num(repaired), tidy),
        )
        rows.append((kind.name, fault, len(planted), *rates, *figures))
    return rows


def _rates(listed: pd.DataFrame, planted: np.ndarray) -> tuple[float, float]:
    """The share of the planted rows that is listed, and of the listed rows that is sound."""
    rows = listed["row"].unique()
    hits = np.isin(rows, planted).sum()
    return hits / len(planted), 1 - hits / len(rows) if len(rows) else 0


def _names(classes: Any) -> np.ndarray:
    return np.array([f"class {number:04}" for number in np.asarray(classes)], object)


def _image_kind(test: ImageSet, epsilon: float, device: str) -> _Kind:
    def clean(
        images: np.ndarray, labels: np.ndarray, fault: str
    ) -> tuple[np.ndarray, Any, Changes]:
        kept, tidy, changes = clean_images(
            torch.from_numpy(images), list(labels), faults=[fault], device=device
        )
        return to_unit(kept).numpy(), tidy, changes

    def judge(images: np.ndarray, labels: Any) -> tuple[float, float]:
        names, classes = np.unique(
            np.concatenate([labels, _names(test.labels)]), return_inverse=True
        )
        taught, asked = torch.from_numpy(classes).split([len(labels), len(test)])
        with seeded(0):
            model: nn.Module = small_cnn(images.shape[1:], len(names)).to(choose_device(device))
        epochs = math.ceil(_STEPS * 64 / len(labels))
        settings = Training(epochs=epochs, batch_size=64, learning_rate=4e-3, max_shift=0)
        train(model, ImageSet(to_bytes(torch.from_numpy(images)), taught), settings, adam=True)
        worst = worst_case(
            model, test.images, asked, "linf", epsilon, attacks=["pgd"], steps=5, restarts=1
        )
        return worst.by_attack["clean"], worst.accuracy

    return _Kind("images", lambda some, generator: generator.random(some.shape), clean, judge)


def _table_kind(test: np.ndarray, answers: np.ndarray) -> _Kind:
    scale = test.std(0)

    def clean(
        inputs: np.ndarray, labels: np.ndarray, fault: str
    ) -> tuple[np.ndarray, Any, Changes]:
        table = pd.DataFrame(inputs).rename(columns=str).assign(label=labels)
        kept, changes = clean_table(table, "label", faults=[fault])
        return kept.drop(columns="label").to_numpy(), kept["label"].to_numpy(object), changes

    def judge(inputs: np.ndarray, labels: Any) -> tuple[float, float]:
        """A linear model's worst case within the budget is known exactly."""
        model = require("sklearn.linear_model", "robustness").LogisticRegression(max_iter=2000)
        model.fit(inputs / scale, labels)
        weights, biases = model.coef_, model.intercept_
        if len(weights) == 1:
            weights, biases = np.vstack([0 * weights, weights]), np.append(0, biases)
        right, logits = np.searchsorted(model.classes_, answers), test / scale @ weights.T + biases
        leads = logits - logits[range(len(test)), right, None]
        reach = _TABLE_EPSILON * np.abs(weights - weights[right, None]).sum(2)
        return float((leads <= 0).all(1).mean()), float((leads + reach <= 0).all(1).mean())

    def in_other_units(rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return np.asarray(rows * np.where(generator.random(rows.shape) < 0.2, 1000, 1))

    return _Kind("table", in_other_units, clean, judge)


def repair_effects(
    training: ImageSet, test: ImageSet, epsilon: float, device: str = "auto"
) -> pd.DataFrame:
    """For the images, and for the Wisconsin breast cancer table that scikit-learn ships."""
    rows = _study(
        _image_kind(test, epsilon, device),
        to_unit(training.images).numpy(),
        _names(training.labels),
    )
    inputs, classes = require("sklearn.datasets", "robustness").load_breast_cancer(return_X_y=True)
    held, names = np.arange(len(classes)) % 3 == 0, _names(classes)
    rows += _study(_table_kind(inputs[held], names[held]), inputs[~held], names[~held])
    columns = ["data", "fault", "planted", "found", "false_flags", "repaired", "false_repairs"]
    columns += ["accuracy", "attacked", "accuracy_repaired", "attacked_repaired"]
    return pd.DataFrame(rows, columns=columns)
