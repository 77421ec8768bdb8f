"""Open any of the files that the command takes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from layerwatch.errors import InputError
from layerwatch.files.arrays import read_idx, read_npy, read_npz
from layerwatch.files.images import ImageFiles, holds_images, image_paths, is_image, unit_images
from layerwatch.files.preparation import Preparation
from layerwatch.files.tables import TABLE_SUFFIXES, Table
from layerwatch.files.text import read_lines

logger = logging.getLogger(__name__)

_IMAGES_AT_ONCE = 64


@dataclass(frozen=True)
class Inputs:
    """Examples for a detector, what to call each, and the preparation that they got."""

    examples: Any
    names: Sequence[str] | None
    preparation: Preparation
    groups: Sequence[Any] | None = None


def open_inputs(
    path: Path,
    preparation: Preparation,
    text: bool,
    groups: str | None = None,
    labels: str | None = None,
) -> Inputs:
    """`groups` is a table's column, or a text file with one name a line."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _open_table(path, preparation, text, groups, labels)
    inputs = _open_other(path, preparation, text)
    return inputs if groups is None else replace(inputs, groups=_listed_groups(groups))


def _listed_groups(path: str) -> list[str]:
    return list(read_lines(Path(path)).values())


def _open_table(
    path: Path, preparation: Preparation, text: bool, groups: str | None, labels: str | None
) -> Inputs:
    table = Table.read(path, preparation.columns or ())
    if table.cells.empty:
        raise InputError(f"{path} has no rows of data.")
    columns = preparation.columns or table.input_columns(text, groups, labels)
    clusters = None
    if groups is not None:
        clusters = _listed_groups(groups) if Path(groups).is_file() else table.texts([groups])
    return Inputs(
        table.texts(columns) if text else table.numbers(columns),
        [f"{table.unit} {number}" for number in table.cells.index],
        replace(preparation, columns=list(columns)),
        clusters,
    )


def _open_other(path: Path, preparation: Preparation, text: bool) -> Inputs:
    if path.is_dir() or is_image(path):
        folder, paths = (path, image_paths(path)) if path.is_dir() else (path.parent, [path])
        names = [one.relative_to(folder).as_posix() for one in paths]
        return Inputs(ImageFiles(paths, preparation), names, preparation)
    if (array := read_array(path)) is not None:
        if not holds_images(array):
            return Inputs(array, None, preparation)
        parts = (array[at : at + _IMAGES_AT_ONCE] for at in range(0, len(array), _IMAGES_AT_ONCE))
        batches = (preparation.normalize(unit_images(part, preparation)) for part in parts)
        return Inputs(batches, None, preparation)
    if not text:
        raise InputError(
            f"Cannot tell what {path} holds. Use a folder of images, .npy, .npz, IDX or "
            f"{', '.join(TABLE_SUFFIXES)}; for lines of text, give --tokenizer."
        )
    lines = read_lines(path)
    if blank := max(lines, default=0) - len(lines):
        logger.warning("%s: skipped %d blank lines.", path, blank)
    return Inputs(list(lines.values()), [f"line {number}" for number in lines], preparation)


def read_array(path: Path) -> np.ndarray | None:
    name = path.name.lower().removesuffix(".gz")
    if name.endswith(".npy"):
        return read_npy(path)
    if name.endswith(".npz"):
        return read_npz(path)[0]
    return read_idx(path) if name.endswith((".idx", "ubyte")) else None
