"""Clean a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from layerwatch.errors import require, unknown
from layerwatch.robustness.cleaning.changes import FAULTS, Changes, far_out
from layerwatch.robustness.cleaning.labels import repair_wrong_labels, tidy_labels

# Real columns are skewed, so only what lies very far out is taken for a fault.
_REACH = 10


def clean_table(
    table: pd.DataFrame,
    label: str | None = None,
    held_out: pd.DataFrame | None = None,
    faults: Sequence[str] = FAULTS,
) -> tuple[pd.DataFrame, Changes]:
    """A cleaned copy. A missing or far-out cell gets its column's median or commonest value."""
    if label is not None and label not in table:
        raise unknown("column", label, map(str, table.columns))
    changes, inputs = Changes(len(table), faults), [name for name in table if name != label]
    cleaned = table.reset_index(drop=True)
    labels = None if label is None else tidy_labels(cleaned[label].tolist(), changes, label)
    others = [] if held_out is None else _keys(held_out[table.columns.intersection(inputs)])
    changes.drop_duplicates(_keys(cleaned[inputs]), others)
    cleaned = cleaned.assign(**{name: _repaired(cleaned[name], changes) for name in inputs})
    if labels is not None:
        features = pd.get_dummies(cleaned[inputs].select_dtypes(exclude="datetime"), dtype=float)
        values = ((features - features.mean()) / features.std()).fillna(0).to_numpy(float)
        model = require("sklearn.linear_model", "robustness").LogisticRegression(
            C=0.3, max_iter=500
        )
        repair_wrong_labels(
            labels,
            lambda rows, classes, asked: model.fit(values[rows], classes).predict_proba(
                values[asked]
            ),
            changes,
            label,
        )
        cleaned[label] = labels
    kept = cleaned.iloc[changes.kept].set_axis(table.index[changes.kept])
    return kept.infer_objects(), changes


def _keys(table: pd.DataFrame) -> list[int]:
    numbers = dict.fromkeys(table.select_dtypes("number").columns, float)
    return list(pd.util.hash_pandas_object(table.astype(numbers), index=False))


def _repaired(column: pd.Series, changes: Changes) -> pd.Series:
    numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    values = column.to_numpy(float, na_value=np.nan) if numeric else None
    missing = column.isna() | column.astype(str).str.strip().eq("")
    marks = {"missing": missing.to_numpy() if values is None else ~np.isfinite(values)}
    present = column[~marks["missing"]]
    if present.empty:
        changes.notes.append(f"The column {column.name!r} is empty.")
        return column
    if values is not None:
        marks["outlier"] = far_out(np.where(marks["missing"], np.nan, values), _REACH)
    usual = present.quantile(0.5, interpolation="lower") if numeric else present.mode().iloc[0]
    repaired = column.copy()
    for fault in (fault for fault in marks if fault in changes.faults):
        for row in changes.kept[marks[fault][changes.kept]]:
            changes.replace(row, fault, column.name, column.iloc[row], usual)
        repaired[marks[fault]] = usual
    return repaired
