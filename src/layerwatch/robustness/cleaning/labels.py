"""Missing, misspelt and wrong labels."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.errors import require
from layerwatch.robustness.cleaning.changes import Changes

FOLDS = 3

# Class probabilities for the second rows, from a model trained on the first rows and their classes.
Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_RARER = 5
_SIMILAR = 0.8
_LEAST_AGREEMENT = 0.7
_SURE = 0.7


def tidy_labels(given: Sequence[Any], changes: Changes, column: object = "label") -> np.ndarray:
    """Drop rows without a label, and give each label its commonest spelling."""
    labels = np.array(given, object)
    blank = pd.isna(labels) | np.array([not str(label).strip() for label in labels], bool)
    changes.drop(np.flatnonzero(blank), "missing", "no label")
    if "spelling" in changes.faults:
        spelling = _spellings(Counter(labels[changes.kept]))
        for row in changes.kept:
            if (better := spelling[labels[row]]) != labels[row]:
                changes.replace(row, "spelling", column, labels[row], better)
                labels[row] = better
    return labels


def _spellings(counts: Counter[Any]) -> dict[Any, Any]:
    """Case and spacing never matter. A typo is far rarer than its word, with the same digits."""
    usual: dict[str, Any] = {}
    spelling = {}
    for label, count in counts.most_common():
        key = re.sub(r"(?<=[^\W\d])[\s_-]+|\s+|\.0*$", "", str(label).strip().casefold())
        alike = [
            other
            for other in usual
            if counts[usual[other]] >= _RARER * count
            and re.findall(r"\d+", other) == re.findall(r"\d+", key)
            # A prefix makes another word, as in "abnormal" and "unsafe".
            and not key.endswith(other)
            and not other.endswith(key)
            and len(other) > 3
        ]
        nearest = [] if key in usual else difflib.get_close_matches(key, alike, 1, _SIMILAR)
        spelling[label] = usual.setdefault(nearest[0] if nearest else key, label)
    return spelling


def repair_wrong_labels(
    labels: np.ndarray, learner: Learner, changes: Changes, column: object = "label"
) -> None:
    """Confident learning on cross-validated probabilities. Relabel where sure, or else drop."""
    if "wrong_label" not in changes.faults:
        return
    counts = Counter(labels[changes.kept])
    rows = np.array([row for row in changes.kept if counts[labels[row]] >= 3 * FOLDS], int)
    classes, names = pd.factorize(labels[rows])
    if len(names) < 2:
        changes.notes.append("Labels were not checked: too few classes have enough examples.")
        return
    folds = require("sklearn.model_selection", "robustness").StratifiedKFold
    chances = np.zeros((len(rows), len(names)))
    for train, test in folds(FOLDS, shuffle=True, random_state=0).split(rows, classes):
        chances[test] = learner(rows[train], classes[train], rows[test])
    if (agreement := (chances.argmax(1) == classes).mean()) < _LEAST_AGREEMENT:
        changes.notes.append(
            f"Labels were not checked: a model learns only {agreement:.0%} of them."
        )
        return
    find = require("cleanlab.filter", "robustness").find_label_issues
    flagged = find(classes, chances, filter_by="confident_learning", n_jobs=1)
    for at in np.flatnonzero(flagged | _least_likely(classes, chances)):
        row, likeliest = rows[at], names[chances[at].argmax()]
        if chances[at].max() >= _SURE:
            changes.replace(row, "wrong_label", column, labels[row], likeliest)
            labels[row] = likeliest
        else:
            changes.drop([row], "wrong_label", labels[row])


def _least_likely(classes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Where the model is surest, it disagrees only with wrong labels, which gives their share."""
    best = chances.max(1)
    odds = chances[range(len(classes)), classes] / best
    share = (odds[best >= np.median(best)] < 1).mean()
    return np.asarray((odds < np.quantile(odds, share)) & (odds < 1))
