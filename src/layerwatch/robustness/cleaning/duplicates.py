"""Tell copies from examples that are equal by nature."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.robustness.cleaning.changes import Changes

# Repeats count as copies if chance explains at most this share of them.
EXPLAINED_BY_CHANCE = 0.05

_UNLIKELY = 1e-3


def drop_copies(
    keys: Sequence[Any],
    labels: Sequence[Any] | None,
    distinctive: np.ndarray,
    held_out: Iterable[Any],
    changes: Changes,
) -> None:
    """Keep the first of equal rows, and none that a held-out split has too.

    Only `distinctive` rows, which chance would not repeat, are dropped. The others are suspected,
    as are equal inputs whose labels differ, and the repeats of a class that consists of them.
    """
    if "duplicate" not in changes.faults:
        return
    rows, elsewhere = changes.kept, set(held_out)
    classes = pd.Series(np.zeros(len(keys)) if labels is None else labels, dtype=object)[rows]
    repeats = pd.Series([keys[row] for row in rows], rows, object).duplicated()
    habitual = repeats.groupby(classes, sort=False).transform("mean") > 0.5
    first: dict[Any, int] = {}
    for row, is_habit in zip(rows.tolist(), habitual, strict=True):
        original = first.setdefault(keys[row], row)
        if keys[row] in elsewhere:
            changes.drop([row], "duplicate", "equal to a held-out example", distinctive[row])
        elif original != row and labels is not None and labels[row] != labels[original]:
            changes.drop([row], "duplicate", f"equal to row {original} but for its label", False)
        elif original != row:
            sure = distinctive[row] and not is_habit
            changes.drop([row], "duplicate", f"equal to row {original}", sure)


def row_keys(codes: np.ndarray) -> np.ndarray:
    """A hash of each row of whole numbers."""
    return np.asarray(_cell_hashes(codes).sum(1))


def distinctive_rows(codes: np.ndarray, neutral: np.ndarray) -> np.ndarray:
    """The rows of a table that chance would not repeat. Cells are numbered within each column.

    Where rows meet by chance, many more of them differ in just one column. `neutral` cells, such
    as zeros and blanks, come in whole rows by nature, and so make no row distinctive.
    """
    hashes = _cell_hashes(codes)
    keys = hashes.sum(1)
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    by_chance, log_chance = 0.0, np.zeros(len(codes))
    for column, of_cells, is_neutral in zip(codes.T, hashes.T, neutral.T, strict=True):
        tallies = np.bincount(column[firsts])
        # Good and Turing: a value that was seen once is rarer than it looks, if few are seen twice.
        once = min(1, (2 * (tallies == 2).sum() + 1) / max(1, int((tallies == 1).sum())))
        shares = np.where(tallies == 1, once, tallies) / len(firsts)
        log_chance += np.log(shares[column]) * ~is_neutral
        agreeing = _pairs(column) / max(1, len(codes) * (len(codes) - 1) / 2)
        if agreeing < 1:
            nearly_equal = _pairs((keys - of_cells)[firsts])
            by_chance = max(by_chance, nearly_equal * agreeing / (1 - agreeing))
    natural = by_chance > EXPLAINED_BY_CHANCE * (counts > 1).sum()
    return np.asarray((len(codes) * np.exp(log_chance) < _UNLIKELY) & (not natural))


def _pairs(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float((counts * (counts - 1) / 2).sum())


def _cell_hashes(codes: np.ndarray) -> np.ndarray:
    cells = codes * codes.shape[1] + np.arange(codes.shape[1])
    return np.asarray(pd.util.hash_array(cells.ravel()).reshape(codes.shape))
