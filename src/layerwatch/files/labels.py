"""The classes of a reference that comes from files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from layerwatch.errors import InputError
from layerwatch.files.arrays import read_npz
from layerwatch.files.delimited import column_key
from layerwatch.files.inputs import read_array
from layerwatch.files.tables import LABEL_COLUMNS, TABLE_SUFFIXES, Table
from layerwatch.files.text import read_lines

SUBFOLDERS = "subfolders"

_LABEL_COLUMNS = (*LABEL_COLUMNS, "class")


def read_labels(source: str, reference: Path, names: Sequence[str] | None) -> np.ndarray:
    """From a file, from a column of the reference, or from its subfolders in order of name."""
    path = Path(source)
    if source == SUBFOLDERS and reference.is_dir():
        return np.unique([name.partition("/")[0] for name in names or ()], return_inverse=True)[1]
    if not path.is_file() and reference.suffix.lower() in TABLE_SUFFIXES:
        return Table.read(reference, [source]).numbers([source])[:, 0]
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
    if odd := [number for number, line in lines.items() if not line.isdecimal()]:
        raise InputError(f"{path}, line {odd[0]}: {lines[odd[0]]!r} is not a class's number.")
    return np.array([int(line) for line in lines.values()])


def _from_table(table: Table, images: Sequence[str] | None) -> np.ndarray:
    """A table that says more about a folder's images must name them, as its order may differ."""
    columns = [str(name) for name in table.cells.columns if column_key(name)]
    named = [name for name in columns if column_key(name) in _LABEL_COLUMNS] or columns
    if len(named) != 1:
        raise InputError(f"{table.path} needs one column named `label`, but has {columns}.")
    labels = table.numbers(named)[:, 0]
    if images is None or len(columns) == 1:
        return labels
    for column in columns:
        files = table.column(column).astype(str).str.replace("\\", "/")
        if files.is_unique and set(images) <= set(files):
            by_file = dict(zip(files, labels, strict=True))
            return np.array([by_file[image] for image in images])
    raise InputError(f"No column of {table.path} names each image once, as in {images[0]!r}.")
