"""Missing and far-out cells in one column of a table."""

import math

import numpy as np
import pandas as pd

from layerwatch.robustness.cleaning.changes import Changes, far_out

_MOST_GAPS = 0.05
_OPTIONAL = 0.5
_REACH = 10
_FEWEST_DISTINCT = 20
_MOST_CUT_OFF = 0.02
_SMALLEST_JUMP = 20
_UNLIKELY = 1e-6


def blanks(column: pd.Series) -> np.ndarray:
    """The cells that hold nothing, or only spaces."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.isna())
    return np.asarray(column.isna() | column.astype(str).str.strip().eq(""))


def repair_cells(inputs: pd.DataFrame, changes: Changes) -> pd.DataFrame:
    """Where empty cells are common they mean something, so they are filled only where rare."""
    gaps = np.array([blanks(inputs[name]).mean() for name in inputs])
    fill = gaps[gaps <= _OPTIONAL].sum() <= _MOST_GAPS * len(gaps)
    return pd.concat([_repaired(inputs[name], fill, changes) for name in inputs], axis=1)


def _repaired(column: pd.Series, fill: bool, changes: Changes) -> pd.Series:
    """Only a measurement has a median to stand in for it. Text, codes and ids have none."""
    missing, outlying = blanks(column), np.zeros(len(column), bool)
    if missing.mean() > _OPTIONAL:
        changes.notes.append(f"The column {column.name!r} is mostly empty, and was left as it is.")
        return column
    sure, usual = outlying, None
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
        missing = ~np.isfinite(values)
        outlying = far_out(np.where(missing, np.nan, values), _REACH)
        if _is_measurement(column[~missing]):
            usual = column[~missing].quantile(0.5, interpolation="lower")
            sure = missing & (fill and missing.mean() <= _MOST_GAPS)
            sure[~missing] = outlying[~missing] & _cut_off(values[~missing])
    repaired = column.copy()
    for fault, marks in (("missing", missing), ("outlier", outlying)):
        rows = changes.kept[marks[changes.kept]] if fault in changes.faults else changes.kept[:0]
        for row, before in zip(rows, column.iloc[rows], strict=True):
            changes.replace(row, fault, column.name, before, usual, sure[row])
        if sure[rows].any():
            repaired.iloc[rows[sure[rows]]] = usual
    return repaired


def _is_measurement(present: pd.Series) -> bool:
    is_id = present.is_unique and (present.to_numpy(float) % 1 == 0).all()
    return present.nunique() >= _FEWEST_DISTINCT and not is_id


def _cut_off(values: np.ndarray) -> np.ndarray:
    """The few values beyond a jump that the column's own tail would not make, however long it is.

    In a power law, the logarithm of the jump below the k-th largest value is exponential, with
    1/k of a mean that the values under it show. A value that recurs is a code, and no slip.
    """
    sizes = np.abs(values - np.median(values))
    logs = np.log(np.unique(sizes[sizes > 0])[::-1])
    floor = np.inf
    for beyond in range(1, min(math.ceil(_MOST_CUT_OFF * len(values)), len(logs) // 2) + 1):
        tail = logs[beyond : beyond + max(10, len(logs) // 10)]
        scaled = -np.diff(tail) * np.arange(1, len(tail))
        jump = logs[beyond - 1] - logs[beyond]
        if jump > max(math.log(_SMALLEST_JUMP), -math.log(_UNLIKELY) * scaled.mean()):
            floor = logs[beyond - 1] - jump / 2
    return np.asarray((sizes > np.exp(floor)) & ~pd.Series(values).duplicated(keep=False))
