"""Clean a table."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from layerwatch.errors import InputError, require, unknown
from layerwatch.robustness.cleaning.cells import blanks, repair_cells
from layerwatch.robustness.cleaning.changes import FAULTS, Changes
from layerwatch.robustness.cleaning.duplicates import distinctive_rows, drop_copies, row_keys
from layerwatch.robustness.cleaning.labels import repair_wrong_labels
from layerwatch.robustness.cleaning.spelling import tidy_labels

_MOST_CATEGORIES = 50


def clean_table(
    table: pd.DataFrame,
    label: Hashable | None = None,
    held_out: pd.DataFrame | None = None,
    faults: Sequence[str] = FAULTS,
) -> tuple[pd.DataFrame, Changes]:
    """Repair what a table itself shows to be wrong, and list what is only suspect.

    Args:
        table: One example a row. It is not altered.
        label: The column that holds each row's class, if there is one.
        held_out: Another split with the same input columns, whose rows must not be in this one.
        faults: Any of `missing`, `spelling`, `duplicate`, `outlier` and `wrong_label`.

    Returns:
        A cleaned copy with the source's index, and the changes and suspicions.
    """
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"The table has several columns named {twice!r}.")
    if label is not None and label not in table:
        raise unknown("column", label, map(str, table.columns))
    changes, inputs = Changes(len(table), faults), [name for name in table if name != label]
    cleaned = table.reset_index(drop=True)
    if cleaned.empty or not inputs:
        return table.copy(), changes
    labels = None if label is None else tidy_labels(cleaned[label].tolist(), changes, label)
    if "duplicate" in faults:
        _drop_copied_rows(cleaned[inputs], labels, held_out, changes)
    cleaned[inputs] = repair_cells(cleaned[inputs], changes)
    if labels is not None:
        _repair_labels(labels, _features(cleaned[inputs]), changes, label)
        new = changes.kept[labels[changes.kept] != np.array(cleaned[label], object)[changes.kept]]
        if len(new):
            cleaned.loc[new, label] = pd.array(labels[new].tolist(), cleaned[label].dtype)
    return cleaned.iloc[changes.kept].set_axis(table.index[changes.kept]), changes


def _drop_copied_rows(
    inputs: pd.DataFrame, labels: np.ndarray | None, held_out: pd.DataFrame | None, changes: Changes
) -> None:
    others = inputs[:0] if held_out is None else held_out
    if lacking := [name for name in inputs if name not in others]:
        raise InputError(f"held_out lacks the column {lacking[0]!r}.")
    columns = [_joined(inputs[name], others[name]) for name in inputs]
    codes = np.stack([pd.factorize(one, use_na_sentinel=False)[0] for one in columns], 1)
    neutral = np.stack(
        [blanks(one) | np.asarray(one.astype(object).isin([0])) for one in columns], 1
    )
    keys, size = row_keys(codes).tolist(), len(inputs)
    names = None if labels is None else labels.tolist()
    drop_copies(keys[:size], names, distinctive_rows(codes, neutral), keys[size:], changes)


def _joined(own: pd.Series, other: pd.Series) -> pd.Series:
    """As Python's own values where the types differ, since floats would round long ids."""
    parts = [own, other] if own.dtype == other.dtype else [own.astype(object), other.astype(object)]
    return _hashable(pd.concat(parts, ignore_index=True))


def _hashable(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    cells = [one if isinstance(one, Hashable) else repr(np.asarray(one).tolist()) for one in column]
    return pd.Series(cells, column.index, object)


def _features(inputs: pd.DataFrame) -> np.ndarray:
    """Standardised numbers, and a mark for each category. Free text and dates are left out."""
    numbers = inputs.select_dtypes(["number", "bool"], "timedelta").astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    parts = [((numbers - numbers.mean()) / numbers.std()).fillna(0)]
    for name in inputs.columns.difference(numbers.columns, sort=False):
        if (column := _hashable(inputs[name])).nunique() <= _MOST_CATEGORIES:
            parts.append(pd.get_dummies(pd.factorize(column)[0]))
    return np.hstack([part.to_numpy(float) for part in parts])


def _repair_labels(
    labels: np.ndarray, features: np.ndarray, changes: Changes, column: Hashable
) -> None:
    if not features.shape[1]:
        changes.skip("wrong_label", "Labels were not checked: no column has numbers or categories.")
        return
    model = require("sklearn.linear_model", "robustness").LogisticRegression(
        alpha=1 / 0.3, max_iter=500
    )

    def learn(rows: np.ndarray, classes: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return np.asarray(model.fit(features[rows], classes).predict_proba(features[asked]))

    repair_wrong_labels(labels, features, learn, changes, column)
