"""Open any of the files that the command takes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.errors import InputError
from layerwatch.files.arrays import read_idx, read_npy, read_npz
from layerwatch.files.audio import AudioFiles, is_audio
from layerwatch.files.groups import listed_groups
from layerwatch.files.images import ImageFiles, holds_images, is_image, unit_images
from layerwatch.files.media import media_paths
from layerwatch.files.names import column_key, is_saved_index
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
        inputs = _open_table(path, preparation, text, groups, labels)
    else:
        inputs = _open_other(path, preparation, text)
    if groups is None or inputs.groups is not None:
        return inputs
    return replace(inputs, groups=listed_groups(Path(groups), inputs.names))


def _open_table(
    path: Path, preparation: Preparation, text: bool, groups: str | None, labels: str | None
) -> Inputs:
    """A data frame that starts with the preparation's columns, under their names there."""
    wanted = list(preparation.columns or ())
    table = Table.read(path, wanted)
    if table.cells.empty:
        raise InputError(f"{path} has no rows of data.")
    first, apart = [*map(table.place, wanted)], {column_key(one) for one in (groups, labels) if one}
    rest = [
        at
        for at, name in enumerate(table.cells.columns)
        if at not in first and column_key(name) not in apart and not is_saved_index(name)
    ]
    read, unread = ([], first + rest) if text else (first, rest) if wanted else (rest, [])
    frame = pd.concat([table.typed(read), table.cells.iloc[:, unread]], axis=1)
    frame.columns = [*wanted, *frame.columns[len(wanted) :]]
    clusters = None if groups is None or Path(groups).is_file() else table.texts(groups)
    names = [f"{table.unit} {number}" for number in frame.index]
    return Inputs(frame.reset_index(drop=True), names, preparation, clusters)


def _open_other(path: Path, preparation: Preparation, text: bool) -> Inputs:
    if path.is_dir() or is_image(path) or is_audio(path):
        folder, paths = (path, media_paths(path)) if path.is_dir() else (path.parent, [path])
        names = [one.relative_to(folder).as_posix() for one in paths]
        if is_audio(paths[0]):
            sounds = AudioFiles(paths, preparation.sample_rate)
            return Inputs(sounds, names, replace(preparation, sample_rate=sounds.rate))
        return Inputs(ImageFiles(paths, preparation), names, preparation)
    if (array := read_array(path)) is not None:
        if not holds_images(array):
            return Inputs(array, None, preparation)
        parts = (array[at : at + _IMAGES_AT_ONCE] for at in range(0, len(array), _IMAGES_AT_ONCE))
        batches = (preparation.normalize(unit_images(part, preparation)) for part in parts)
        return Inputs(batches, None, preparation)
    if not text:
        raise InputError(
            f"Cannot tell what {path} holds. Use a folder of images or sounds, .npy, .npz, IDX or "
            f"{', '.join(TABLE_SUFFIXES)}; for lines of text, give a model with a tokenizer."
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
