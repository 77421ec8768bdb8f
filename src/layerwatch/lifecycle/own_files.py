"""Read a user's files as their detector's reference was read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.activations.network import Network
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.given import window_table
from layerwatch.errors import InputError, RowError
from layerwatch.files.arrays import read_npz
from layerwatch.files.audio import AudioFiles, Clip, is_audio
from layerwatch.files.images import ImageFiles, is_image, read_picture
from layerwatch.files.inputs import open_inputs
from layerwatch.files.names import LABEL_COLUMNS
from layerwatch.files.preparation import Preparation
from layerwatch.files.tables import TABLE_SUFFIXES
from layerwatch.inputs.batch import PLAIN
from layerwatch.inputs.cells import Frame, categories, days, is_empty, numbers
from layerwatch.inputs.layout import DATE, NUMBER, TEXT
from layerwatch.inputs.roles import LABELS, TIMESTAMP, infer_column
from layerwatch.lifecycle.own_examples import Note, OwnExamples

SUBFOLDERS = "subfolders"

_ARRAYS = ".npy", ".npz", ".idx", "ubyte", "ubyte.gz", ".idx.gz"
_LINES = ".txt", ".text", ".log", ".en"


@dataclass(frozen=True)
class OwnFiles:
    """`labels`, `time` and `segment` name columns. The last may also be `subfolders`."""

    network: Network
    fitted: FittedDetector
    preparation: Preparation
    labels: str | None = None
    time: str | None = None
    segment: str | None = None

    def takes(self, name: str) -> bool:
        """Files of another kind, such as notes beside images, are no data."""
        kind, lower = self.fitted.form.kind_name, name.lower()
        if lower.endswith(_ARRAYS):
            return True
        if kind == "image":
            return is_image(Path(name))
        if lower.endswith(_LINES):
            return self.network.encoder is not None
        return lower.endswith(TABLE_SUFFIXES) or (kind == "signal" and is_audio(Path(name)))

    def read(self, path: Path, name: str, labelled: bool) -> OwnExamples:
        text, folders = self.network.encoder is not None, PurePosixPath(name).parent.parts
        if labelled and (is_image(path) or is_audio(path)) and not folders:
            raise InputError(f"{name} has no label: it lies in no class's subfolder.")
        inputs = open_inputs(path, self.preparation, text)
        if path.suffix.lower() in TABLE_SUFFIXES:
            try:
                found = self._table(
                    Frame(inputs.examples), [f"{name}, {x}" for x in inputs.names or ()]
                )
            except RowError as error:
                raise InputError(
                    f"{name}, {(inputs.names or [])[error.row]} {error.cause}"
                ) from error
        else:
            found = self._other(path, name, inputs.examples, inputs.names)
            if labelled and inputs.names == [path.name]:
                found = replace(found, notes=[Note(name, folders[-1])])
        if labelled and (bare := [note.name for note in found.notes if note.label is None]):
            raise InputError(f"{bare[0]} has no label. For a table, name its column with `labels`.")
        if self.segment == SUBFOLDERS and folders:
            return replace(found, notes=[note._replace(segment=folders[0]) for note in found.notes])
        return found

    def _other(self, path: Path, name: str, examples: Any, names: Any) -> OwnExamples:
        if isinstance(examples, ImageFiles):
            whole = self.network.processor is not None
            return OwnExamples(
                [read_picture(path, True) if whole else examples.picture(0)], [Note(name)]
            )
        if isinstance(examples, AudioFiles):
            rate = examples.rate
            return OwnExamples([Clip(examples[0].at_rate(rate), rate)], [Note(name)])
        if isinstance(examples, list):
            return OwnExamples(examples, [Note(f"{name}, {line}") for line in names])
        parts = examples if isinstance(examples, Iterator) else [np.atleast_1d(examples)]
        rows = [
            row
            for part in parts
            for row in np.array(part if isinstance(part, np.ndarray) else part.numpy())
        ]
        labels = read_npz(path)[1] if path.suffix.lower() == ".npz" else None
        if labels is not None and len(labels) != len(rows):
            raise InputError(f"{name} has {len(labels)} labels for {len(rows)} examples.")
        listed = [None] * len(rows) if labels is None else labels.tolist()
        notes = [Note(f"{name}, example {at}", label) for at, label in enumerate(listed)]
        if not self._keeps_rows or not rows:
            return OwnExamples(rows, notes)
        names = [one.name for one in self.fitted.layout.columns] if self.fitted.layout else []
        if np.shape(rows[0]) != (len(names),):
            raise InputError(
                f"{name} has rows of the shape {np.shape(rows[0])}, and not {len(names)} columns."
            )
        return OwnExamples(pd.DataFrame(rows, columns=names), notes)

    @cached_property
    def _keeps_rows(self) -> bool:
        """Whether examples stay a table, and do not become texts or vectors."""
        layout = self.fitted.layout
        return layout is not None and (
            not layout.is_input
            or bool(layout.predictions)
            or len(layout.scalars) == len(layout.columns)
        )

    def _table(self, frame: Frame, places: list[str]) -> OwnExamples:
        rows = window_table(self.network, self.fitted, frame.data)
        assert rows is not None
        layout, count = rows.layout, len(frame)
        ids = (
            [None] * count
            if layout.ids is None or layout.ids not in frame
            else _names(frame[layout.ids])
        )
        label = (
            self.labels
            or self._left_out(frame, LABELS)
            or next((x for x in LABEL_COLUMNS if x in frame), None)
        )
        time = self.time or self._left_out(frame, TIMESTAMP)
        named = self.segment not in (None, SUBFOLDERS)
        notes = zip(
            [own or place for own, place in zip(ids, places, strict=True)],
            _labels(frame[label]) if label and label in frame else [None] * count,
            _seconds(frame[time], bool(self.time)) if time else [np.nan] * count,
            _names(frame[self.segment or ""]) if named else [None] * count,
            strict=True,
        )
        if self._keeps_rows:
            own = [one.name for one in layout.columns] + layout.predictions
            own += [one.since for one in layout.columns if one.since]
            read = frame.names if not layout.is_input else dict.fromkeys(own)
            items = pd.DataFrame({x: frame[x] for x in read if x != label or x in own})
        else:
            items = [*rows] if layout.columns[0].role == TEXT else [*rows.inputs(frame)[PLAIN]]
        return OwnExamples(items, [Note(*one) for one in notes])

    def _left_out(self, frame: Frame, reason: str) -> str | None:
        """Of several, the one with the most values, as a timestamp has beside its year."""
        left_out = self.fitted.layout.left_out if self.fitted.layout else {}
        names = [name for name, why in left_out.items() if why == reason and name in frame]
        return max(names, key=lambda name: frame[name].nunique(), default=None)


def _names(cells: pd.Series) -> list[str | None]:
    places, names = categories(cells)
    return [names[at] if at >= 0 else None for at in places]


def _labels(cells: pd.Series) -> list[Any]:
    empty = is_empty(cells) if cells.dtype.kind in "biuf" else categories(cells)[0] < 0
    return [None if gone else cell for cell, gone in zip(cells.tolist(), empty, strict=True)]


def _seconds(cells: pd.Series, demanded: bool) -> np.ndarray:
    """From dates, Unix times or years. A column of other numbers gives no times."""
    column, values = infer_column(str(cells.name), cells), numbers(cells)
    low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=-np.inf)
    if column.role == DATE or (column.role == NUMBER and low > 1e8):
        return np.asarray(86_400 * days(cells, column.written))
    # One year alone would put all of its checks at one point in time.
    if 1900 < low <= high < 2200 and (demanded or low < high):
        return np.asarray(86_400 * days(pd.Series(values).map("{:.0f}".format), "%Y"))
    if demanded:
        raise InputError(f"The column {cells.name!r} holds no dates, Unix times or years.")
    return np.full(len(cells), np.nan)
