"""Read tables from CSV, workbooks, JSON and Parquet."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from layerwatch.errors import FileError, InputError, unknown
from layerwatch.files.delimited import read_delimited
from layerwatch.files.names import column_key
from layerwatch.files.numbers import with_numbers
from layerwatch.files.sheets import read_workbook, table_in
from layerwatch.files.text import read_lines, read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".parquet")


@dataclass(frozen=True)
class Table:
    """`unit` is what the index counts: a text file's lines, or rows.

    A table with a `separator` has only text in its cells; any other has their types.
    """

    path: Path
    cells: pd.DataFrame
    unit: str
    separator: str | None = None

    @classmethod
    def read(cls, path: Path, wanted: Sequence[str] = ()) -> Table:
        match path.suffix.lower():
            case ".parquet":
                return cls(path, _read_parquet(path), "row")
            case ".jsonl" | ".ndjson":
                return cls(path, _read_json_lines(path), "line")
            case ".json":
                return cls(path, _read_json(path), "item")
            case ".xlsx":
                return cls(
                    path, table_in(path, read_workbook(path, wanted), wanted, "row"), "row", ""
                )
        rows, separator = read_delimited(path, wanted)
        return cls(path, table_in(path, rows, wanted, "line"), "line", separator)

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.array([column_key(name) for name in self.cells.columns])

    def place(self, name: str) -> int:
        found: list[int] = np.flatnonzero(self._keys == column_key(name)).tolist()
        if not found:
            raise unknown(f"column of {self.path}", name, map(str, self.cells.columns))
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}.")
        return found[0]

    def column(self, name: str) -> pd.Series:
        return self.cells.iloc[:, self.place(name)]

    def typed(self, places: Sequence[int]) -> pd.DataFrame:
        """Those columns, with written numbers as numbers."""
        cells = self.cells.iloc[:, list(places)]
        return (
            cells if self.separator is None else with_numbers(cells, self.separator, self._refuse)
        )

    def texts(self, name: str) -> list[str]:
        column = self.column(name)
        if (missing := column.isna() | column.astype(str).str.strip().eq("")).any():
            self._refuse(column, missing, "is missing")
        return [str(cell) for cell in column]

    def numbers(self, name: str) -> np.ndarray:
        column = self.typed([self.place(name)]).iloc[:, 0]
        values = pd.to_numeric(column, errors="coerce").to_numpy(np.float32, na_value=np.nan)
        if not np.isfinite(values).all():
            self._refuse(self.column(name), ~np.isfinite(values), "is not a finite number")
        return np.asarray(values)

    def _refuse(self, column: pd.Series, bad: pd.Series | np.ndarray, cause: str) -> NoReturn:
        index = int(np.argmax(bad))
        raise InputError(
            f"{self.path}, {self.unit} {column.index[index]}, column {column.name!r}: "
            f"{str(column.iloc[index])[:80]!r} {cause}."
        )


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except ValueError as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error
    return frame.reset_index(drop=frame.index.name is None)


def _read_json(path: Path) -> pd.DataFrame:
    try:
        items = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise FileError(path, f"is not JSON ({error}). For JSON Lines, name it .jsonl.") from error
    if not isinstance(items, list):
        raise FileError(path, "must hold one JSON array, with an item for each example.")
    return _records(dict(enumerate(items)))


def _read_json_lines(path: Path) -> pd.DataFrame:
    records = {}
    for number, line in read_lines(path).items():
        try:
            records[number] = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}: not JSON ({error.msg}).") from error
    return _records(records)


def _records(items: dict[int, Any]) -> pd.DataFrame:
    rows = [one if isinstance(one, dict) else {"value": one} for one in items.values()]
    return pd.DataFrame(rows, list(items))
