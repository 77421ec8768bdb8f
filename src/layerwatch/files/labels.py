"""The classes of a reference that comes from files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from layerwatch.errors import InputError
from layerwatch.files.arrays import read_npz
from layerwatch.files.inputs import read_array
from layerwatch.files.names import LABEL_COLUMNS, column_key, is_saved_index
from layerwatch.files.tables import TABLE_SUFFIXES, Table
from layerwatch.files.text import read_lines

SUBFOLDERS = "subfolders"

_LABEL_COLUMNS = (*LABEL_COLUMNS, "class")


def read_labels(source: str, reference: Path, names: Sequence[str] | None) -> np.ndarray:
    """From a file, from a column of the reference, or from its subfolders' names."""
    path = Path(source)
    if source == SUBFOLDERS and reference.is_dir():
        return _from_subfolders(reference, names or ())
    if not path.is_file() and reference.suffix.lower() in TABLE_SUFFIXES:
        return _numbers_or_names(Table.read(reference, [source]), source)
    if not path.is_file():
        raise InputError(f"The labels {source!r} are not a file, a column or `{SUBFOLDERS}`.")
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _from_table(
            Table.read(path, _LABEL_COLUMNS[:1]), names if reference.is_dir() else None
        )
    if path.suffix.lower() == ".npz":
        if (labels := read_npz(path)[1]) is None:
            raise InputError(f"{path} has no array named `labels`.")
        return labels
    if (array := read_array(path)) is not None:
        return array
    lines = read_lines(path)
    return _numbers_or_names(Table(path, pd.DataFrame({"label": lines}), "line", ""), "label")


def read_class_names(path: Path) -> list[str]:
    """One on each line that is not empty."""
    return list(read_lines(path).values())


def _from_subfolders(reference: Path, images: Sequence[str]) -> np.ndarray:
    if loose := [name for name in images if "/" not in name]:
        raise InputError(f"{reference / loose[0]} has no label: it lies in no class's subfolder.")
    return np.array([name.partition("/")[0] for name in images])


def _numbers_or_names(table: Table, column: str) -> np.ndarray:
    """A few names among numbers are mistakes, and are reported as such."""
    cells = table.column(column).astype(str).str.strip()
    named = cells.str.contains(r"[^\W\d]") & ~cells.str.lower().isin(["true", "false", "nan"])
    if named.mean() > 0.5:
        return np.array(table.texts(column))
    return table.numbers(column)


def _from_table(table: Table, images: Sequence[str] | None) -> np.ndarray:
    """A table that says more about a folder's images must name them, as its order may differ."""
    columns = [str(name) for name in table.cells.columns if not is_saved_index(name)]
    named = [name for name in columns if column_key(name) in _LABEL_COLUMNS] or columns
    if len(named) != 1:
        raise InputError(f"{table.path} needs one column named `label`, but has {columns}.")
    labels = _numbers_or_names(table, named[0])
    if images is None or len(columns) == 1:
        return labels
    for column in columns:
        files = table.column(column).astype(str).str.replace("\\", "/")
        if files.is_unique and set(images) <= set(files):
            by_file = dict(zip(files, labels, strict=True))
            return np.array([by_file[image] for image in images])
    raise InputError(f"No column of {table.path} names each image once, as in {images[0]!r}.")
