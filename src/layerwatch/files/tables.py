"""Take a model's inputs from CSV, JSON Lines and Parquet tables."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from layerwatch.errors import InputError, unknown
from layerwatch.files.delimited import column_key, read_delimited
from layerwatch.files.text import read_lines

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
LABEL_COLUMNS = ("label", "labels", "target")

_NOT_INPUTS = {"", *LABEL_COLUMNS}
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


@dataclass(frozen=True)
class Table:
    """`unit` is what the index counts: a text file's lines, or rows."""

    path: Path
    cells: pd.DataFrame
    unit: str

    @classmethod
    def read(cls, path: Path, wanted: Sequence[str] = ()) -> "Table":
        match path.suffix.lower():
            case ".parquet":
                return cls(path, _read_parquet(path), "row")
            case ".jsonl" | ".ndjson":
                return cls(path, _read_json_lines(path), "line")
        return cls(path, read_delimited(path, wanted), "line")

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.array([column_key(name) for name in self.cells.columns])

    def column(self, name: str) -> pd.Series:
        found = np.flatnonzero(self._keys == column_key(name)).tolist()
        if not found:
            raise unknown(f"column of {self.path}", name, map(str, self.cells.columns))
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}.")
        return self.cells.iloc[:, found[0]]

    def input_columns(self, text: bool, *others: str | None) -> list[str]:
        """All but labels, groups and an unnamed index; for text, the only one or `text`."""
        skipped = _NOT_INPUTS | {column_key(name or "") for name in others}
        names = [str(name) for name in self.cells.columns if column_key(name) not in skipped]
        if text and len(names) > 1:
            names = [name for name in names if column_key(name) == "text"]
        if not names:
            known = ", ".join(map(str, self.cells.columns))
            raise InputError(f"Say with --column which of these in {self.path} to read: {known}.")
        return names

    def texts(self, names: Sequence[str], filled: bool = False) -> list[str]:
        if len(names) != 1:
            raise InputError(f"A text model takes one column, not {list(names)}.")
        column = self.column(names[0])
        blank = filled & column.astype(str).str.strip().eq("")
        self._refuse(column, column.isna() | blank, "is missing")
        return [str(cell) for cell in column]

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Of shape (rows, columns); one column of lists gives the lists' own shape."""
        columns = [self.column(name) for name in names]
        if len(columns) == 1 and len(self.cells) and np.ndim(columns[0].iloc[0]):
            shapes = columns[0].map(np.shape)
            self._refuse(
                columns[0],
                shapes != [shapes.iloc[0]] * len(shapes),
                "differs in length from the first",
            )
            return np.array(columns[0].tolist(), np.float32)
        return np.stack([self._as_numbers(column) for column in columns], 1)

    def _as_numbers(self, column: pd.Series) -> np.ndarray:
        cells = column
        if not pd.api.types.is_numeric_dtype(column):
            cells = column.astype(str).str.replace("−", "-")
            commas = cells.str.contains(",", regex=False)
            if commas.any():
                # A decimal comma is certain once a value cannot be thousands, and none has a point.
                if cells[commas].str.fullmatch(_THOUSANDS).all() or cells.str.contains(r"\.").any():
                    self._refuse(
                        column,
                        commas,
                        "may have a decimal or a thousands comma; write plain numbers with a point",
                    )
                cells = cells.str.replace(",", ".")
            cells = cells.str.lower().replace({"true": "1", "false": "0"})
        values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        self._refuse(column, ~np.isfinite(values), "is not a finite number")
        return np.asarray(values, np.float32)

    def _refuse(self, column: pd.Series, bad: pd.Series | np.ndarray, cause: str) -> None:
        if bad.any():
            index = int(np.argmax(bad))
            raise InputError(
                f"{self.path}, {self.unit} {column.index[index]}, column {column.name!r}: "
                f"{str(column.iloc[index])[:80]!r} {cause}."
            )


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path).reset_index(drop=True)
    except ValueError as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from error


def _read_json_lines(path: Path) -> pd.DataFrame:
    records = {}
    for number, line in read_lines(path).items():
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number}: not JSON ({error.msg}).") from error
        records[number] = value if isinstance(value, dict) else {"value": value}
    return pd.DataFrame(list(records.values()), list(records))
