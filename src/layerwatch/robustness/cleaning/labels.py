"""Wrong labels."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from layerwatch.errors import require
from layerwatch.robustness.cleaning.changes import Changes

FOLDS = 3

# Class probabilities for the second rows, from a model trained on the first rows and their classes.
Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_LEAST_AGREEMENT = 0.7
_SURE = 0.7
_SMALLEST_CLASS = 40
_APART = 2.5  # In deviations of a class.
_OUT_OF_CLASS = 1e-3
_NEIGHBOURS = 7
_MOST_SEARCHED = 20_000


def repair_wrong_labels(
    labels: np.ndarray,
    features: np.ndarray,
    learner: Learner,
    changes: Changes,
    column: object = "label",
) -> None:
    """Confident learning names the suspects. Those that cannot be of their class are relabelled.

    `features` has a row for each label, in which near examples are alike.
    """
    if "wrong_label" not in changes.faults:
        return
    counts = Counter(labels[changes.kept])
    rows = np.array([row for row in changes.kept if counts[labels[row]] >= 3 * FOLDS], int)
    classes, names = pd.factorize(labels[rows])
    if len(names) < 2:
        changes.skip(
            "wrong_label", "Labels were not checked: too few classes have enough examples."
        )
        return
    folds = require("sklearn.model_selection", "robustness").StratifiedKFold
    chances = np.zeros((len(rows), len(names)))
    for train, test in folds(FOLDS, shuffle=True, random_state=0).split(rows, classes):
        chances[test] = learner(rows[train], classes[train], rows[test])
    answers = chances.argmax(1)
    if (agreement := (answers == classes).mean()) < _LEAST_AGREEMENT:
        why = f"Labels were not checked: a model learns only {agreement:.0%} of them."
        changes.skip("wrong_label", why)
        return
    find = require("cleanlab.filter", "robustness").find_label_issues
    flagged = find(classes, chances, filter_by="confident_learning", n_jobs=1)
    flagged |= _least_likely(classes, chances)
    proven = flagged & (chances.max(1) >= _SURE)
    proven[proven] = _beyond_their_class(np.flatnonzero(proven), classes, chances)
    proven[proven] = _neighbours_agree(np.flatnonzero(proven), features, rows, classes, answers)
    for at in np.flatnonzero(flagged):
        row, likeliest = rows[at], names[answers[at]]
        changes.replace(row, "wrong_label", column, labels[row], likeliest, proven[at])
        if proven[at]:
            labels[row] = likeliest


def _least_likely(classes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Where the model is surest, it disagrees only with wrong labels, which gives their share."""
    best = chances.max(1)
    odds = chances[range(len(classes)), classes] / best
    share = (odds[best >= np.median(best)] < 1).mean()
    return np.asarray((odds < np.quantile(odds, share)) & (odds < 1))


def _beyond_their_class(
    suspects: np.ndarray, classes: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """Whether each suspect lies far outside its own class, and inside the one that it is taken for.

    Where classes overlap, as a rare one does with a common one, many right labels look wrong. So
    the odds between the two classes are held against their spread within each, and not against 1.
    """
    logs, answers = np.log(chances.clip(1e-300)), chances.argmax(1)
    pairs = np.stack([classes[suspects], answers[suspects]], 1)
    beyond = np.zeros(len(suspects), bool)
    for own, other in np.unique(pairs, axis=0):
        odds, asked = logs[:, own] - logs[:, other], (pairs == (own, other)).all(1)
        of_own, of_other = odds[classes == own], odds[classes == other]
        centre, spread = np.median(of_own), stats.median_abs_deviation(of_own, scale="normal")
        apart = np.median(of_other) < min(0, centre - _APART * spread) and centre > 0
        strays, natives = (odds[(classes == one) & (answers == other)] for one in (own, other))
        if apart and len(of_own) >= _SMALLEST_CLASS and not _thins_out(strays, natives):
            # The median deviation is worth about a third as many examples as the standard one.
            least = centre + spread * stats.t.ppf(_OUT_OF_CLASS, len(of_own) / 3)
            usual = np.quantile(natives, 0.95)
            beyond[asked] = odds[suspects[asked]] < min(least, usual)
    return beyond


def _thins_out(strays: np.ndarray, natives: np.ndarray) -> bool:
    """Slips lie at any depth in the other class. True exceptions get rarer the deeper one looks."""
    if not len(natives):
        return True
    return bool(stats.binom.cdf((strays < np.median(natives)).sum(), len(strays), 1 / 3) < 0.05)


def _neighbours_agree(
    suspects: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    classes: np.ndarray,
    answers: np.ndarray,
) -> np.ndarray:
    """Whether the nearest examples side with the model, which may miss a corner of a class."""
    if not len(suspects):
        return np.zeros(0, bool)
    sample = np.union1d(np.random.default_rng(0).permutation(len(rows))[:_MOST_SEARCHED], suspects)
    search = require("sklearn.neighbors", "robustness").NearestNeighbors(algorithm="brute")
    search.fit(features[rows[sample]].astype(np.float32))
    found = search.kneighbors(features[rows[suspects]].astype(np.float32), _NEIGHBOURS + 1, False)
    others = np.where(sample[found] == suspects[:, None], -1, classes[sample[found]])
    own, other = ((others == side[suspects, None]).sum(1) for side in (classes, answers))
    return np.asarray((other > _NEIGHBOURS / 2) & (own <= 1))
