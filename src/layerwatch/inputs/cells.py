"""Turn the cells of a data frame into numbers. An empty cell becomes NaN."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.errors import InputError, RowError, unknown
from layerwatch.files.names import EMPTY_WORDS, column_key
from layerwatch.inputs.layout import CATEGORY, DATE, VECTOR, Column, category_code

ISO, COMPACT = "ISO8601", "%Y%m%d"

_BOOLEANS = {"true": "1", "false": "0"}
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d*)?")
_DURATION = re.compile(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_SIGNS = re.compile(r"\s?[$€£¥₽₹%]\s?")
_DAY = 86_400_000  # In milliseconds.


class Frame:
    """A data frame whose columns are found whatever their letter case and spacing.

    The `kept` columns are read whatever they look like, as are those of a bare array.
    """

    def __init__(self, data: pd.DataFrame, kept: Sequence[str] | None = None) -> None:
        self.kept = kept
        self.data, self.names = data, [str(name) for name in data.columns]
        self._columns: dict[int, pd.Series] = {}
        self._places: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            self._places.setdefault(column_key(name), []).append(at)

    def __len__(self) -> int:
        return len(self.data)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._places

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self:
            raise unknown("column", name, self.names)
        places = self._places[column_key(name)]
        if len(exact := [at for at in places if self.names[at] == name] or places) > 1:
            raise InputError(f"The table has {len(exact)} columns named {name!r}.")
        if exact[0] not in self._columns:
            self._columns[exact[0]] = self.data.iloc[:, exact[0]]
        return self._columns[exact[0]]

    def rows(self, some: slice | np.ndarray) -> Frame:
        whole = isinstance(some, slice) and some.indices(len(self)) == (0, len(self), 1)
        return self if whole else Frame(self.data.iloc[some])

    def encode(self, columns: list[Column], dtype: Any = np.float32) -> np.ndarray:
        """One row of values for each row. A lone column of arrays keeps their shape."""
        if len(columns) == 1 and columns[0].role == VECTOR:
            return vectors(self[columns[0].name], dtype)
        values, at = np.empty((len(self), sum(one.width for one in columns)), dtype, "F"), 0
        for column in columns:
            own = self._values(column, dtype).reshape(len(self), -1)
            if own.shape[1] != column.width:
                cause = f"has {own.shape[1]} values in {column.name!r}, and not {column.width}."
                raise RowError(0, cause)
            if (wild := abs(own) > np.finfo(dtype).max).any():
                raise RowError(
                    wild.any(1).argmax(), f"holds infinity in the column {column.name!r}."
                )
            values[:, at : at + column.width], at = own, at + column.width
        return values

    def _values(self, column: Column, dtype: Any) -> np.ndarray:
        cells = self[column.name]
        if column.role == CATEGORY:
            places, names = categories(cells)
            return np.asarray(np.take([*map(category_code, names), np.nan], places))
        if column.role == VECTOR:
            return vectors(cells, dtype)
        if column.role != DATE:
            return _whole(cells, numbers(cells), "a number")
        found = _whole(cells, days(cells, column.written), "a date")
        return found - days(self[column.since], column.written) if column.since else found


def _text(cells: pd.Series) -> pd.Series:
    return (cells.map(str, "ignore") if cells.dtype == object else cells).astype(str).str.strip()


def is_empty(cells: pd.Series) -> np.ndarray:
    """Among numbers or dates, a word such as `NA` is an empty cell too."""
    if cells.dtype.kind in "biufMm":
        return np.asarray(cells.isna())
    return np.asarray(cells.isna() | _text(cells).str.lower().isin(EMPTY_WORDS))


def numbers(cells: pd.Series) -> np.ndarray:
    """NaN for a cell that holds none. Prices, percentages and durations are numbers too."""
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    elif cells.dtype.kind not in "biuf":
        places, distinct = pd.factorize(_text(cells).str.lower())
        return np.asarray(np.take([*map(_number, distinct), np.nan], places))
    return np.asarray(cells.to_numpy(np.float64, na_value=np.nan))


def _number(text: str) -> float:
    if clock := _DURATION.fullmatch(text):
        return sum(
            float(part) * unit for part, unit in zip(clock.groups(), (3600, 60, 1), strict=True)
        )
    if (bare := _SIGNS.sub("", text)) != text:
        comma = re.search(r",(\d\d?|\d{4,})$", bare)
        text = bare.replace(".", "").replace(",", ".") if comma else bare.replace(",", "")
    try:
        return float(_BOOLEANS.get(text, text).replace("_", "x"))
    except ValueError:
        return np.nan


def days(cells: pd.Series, written: str | None) -> np.ndarray:
    """Since 1970; NaN for a cell that holds no date.

    Any table may write dates as ISO does, or as Unix times in seconds or milliseconds.
    """
    if cells.dtype.kind in "iuf":
        values = numbers(cells)
        if written == COMPACT and np.nanmax(values, initial=0) < 1e8:
            return days(pd.Series(values).map("{:.0f}".format), written)
        return np.asarray(
            values / (_DAY if np.nanmax(abs(values), initial=0) > 1e10 else _DAY / 1000)
        )
    if cells.dtype.kind == "M":
        dates = pd.to_datetime(cells, utc=True)
    else:
        dates = pd.to_datetime(_text(cells), format=written or ISO, errors="coerce", utc=True)
        if written not in (None, ISO) and dates.isna().all():
            return days(cells, ISO)
    stamps = dates.dt.tz_localize(None).to_numpy().astype("datetime64[ms]")
    return np.asarray(np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / _DAY))


def categories(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the names, or -1 if it is empty. 1, 1.0 and "1" have one name."""
    places, distinct = cells.array.factorize()
    names = [_category(cell) for cell in np.asarray(distinct).tolist()]
    blank = np.array([not name for name in names] + [True])
    return np.where(blank[places], -1, places), names


def _category(cell: Any) -> str:
    text = unicodedata.normalize("NFKC", str(cell)).strip()
    plain = _BOOLEANS.get(text.lower(), text)
    return f"{float(plain):.15g}" if _PLAIN_NUMBER.fullmatch(plain) else text


def vectors(cells: pd.Series, dtype: Any) -> np.ndarray:
    """Of cells that hold arrays or lists, or lists written as `[0.1, 0.2]`."""
    rows = []
    for row, cell in enumerate(cells):
        try:
            own = cell.strip("[] ").replace(",", " ").split() if isinstance(cell, str) else cell
            rows.append(np.asarray(own, dtype))
        except (TypeError, ValueError) as error:
            raise RowError(row, f"holds no numbers in the column {cells.name!r}.") from error
        if rows[-1].shape != rows[0].shape:
            raise RowError(row, f"differs in length from the first in the column {cells.name!r}.")
    return np.array(rows, dtype)


def _whole(cells: pd.Series, values: np.ndarray, what: str) -> np.ndarray:
    if (unread := np.isnan(values)).any() and (unread := unread & ~is_empty(cells)).any():
        row = int(unread.argmax())
        cell = str(cells.iloc[row])[:80]
        raise RowError(
            row, f"cannot be read: its column {cells.name!r} holds {cell!r}, not {what}."
        )
    return values
