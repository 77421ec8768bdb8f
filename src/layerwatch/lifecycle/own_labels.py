"""Turn a user's labels into the model's class numbers, and read the labels that arrive late."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.errors import InputError
from layerwatch.files.digests import fingerprint
from layerwatch.files.folders import files_in
from layerwatch.files.labels import read_class_names
from layerwatch.files.locations import Location
from layerwatch.files.names import LABEL_COLUMNS, column_key, is_saved_index
from layerwatch.files.tables import TABLE_SUFFIXES, Table
from layerwatch.inputs.cells import Frame, categories
from layerwatch.inputs.roles import LABELS
from layerwatch.lifecycle.truths import add_truths

_NAME_COLUMNS = "id", "file", "name", "filename", "path"


@dataclass(frozen=True)
class ClassNumbers:
    """A model with no `count` of classes takes its labels as they are."""

    count: int
    names: list[str] | None

    @classmethod
    def of(cls, fitted: FittedDetector, listed: str | None) -> ClassNumbers:
        known = fitted.balance.names if fitted.balance else None
        count = getattr(fitted.aggregator.sensors, "classes", 0)
        return cls(count, read_class_names(Path(listed)) if listed else known)

    def where_known(self, labels: Sequence[Any]) -> np.ndarray:
        """NaN for a label that is missing, or is none of the classes."""
        numbers = {key: at for at in range(self.count) for key in (str(at), f"{at}.0")}
        numbers |= {"false": 0, "true": 1} if self.count == 2 else {}
        numbers |= {name.strip().casefold(): at for at, name in enumerate(self.names or ())}
        return np.array([numbers.get(str(one).strip().casefold(), np.nan) for one in labels])

    def __call__(self, labels: Sequence[Any]) -> torch.Tensor:
        if not self.count:
            try:
                return torch.from_numpy(np.array(labels, np.float32))
            except ValueError as error:
                raise InputError(
                    f"The model has no classes, so its labels must be numbers: {error}"
                ) from error
        if (odd := np.isnan(found := self.where_known(labels))).any():
            known = (
                self.names or f"the numbers 0 to {self.count - 1}; list their names with `classes`"
            )
            raise InputError(
                f"The label {labels[int(odd.argmax())]!r} is none of the model's classes, {known}."
            )
        return torch.from_numpy(found).long()


def note_late_labels(
    history: Location,
    source: Path,
    fitted: FittedDetector,
    numbers: ClassNumbers,
    column: str | None,
) -> None:
    """From a table, or a folder of them, with each example's id or file and its label."""
    if not source.exists():
        raise InputError(f"The late labels {source} are missing.")
    if not numbers.count:
        raise InputError("Late labels give the true accuracy, which needs a classifier.")
    layout = fitted.layout
    known = [name for name, why in layout.left_out.items() if why == LABELS] if layout else []
    paths = (
        files_in(source, lambda x: x.suffix.lower() in TABLE_SUFFIXES)
        if source.is_dir()
        else [source]
    )
    for path in paths:
        frame = Frame(Table.read(path).cells)
        names = [name for name in frame.names if not is_saved_index(name)]
        ids = _first_in(frame, layout and layout.ids, *_NAME_COLUMNS)
        others = [name for name in names if column_key(name) != column_key(ids)]
        label = _first_in(frame, column, *known, *LABEL_COLUMNS, *others * (len(others) == 1))
        if ids is None or label is None:
            raise InputError(
                f"{path} needs a column of ids or files, and one of labels, but has {names}."
            )
        (own, keys), (places, labels) = categories(frame[ids]), categories(frame[label])
        filled = (own >= 0) & (places >= 0)
        prints = np.array([fingerprint(key.encode(errors="replace")) for key in keys], np.int64)
        classes = numbers([labels[at] for at in places[filled]]).numpy()
        add_truths(history, prints[own[filled]], classes)


def _first_in(frame: Frame, *names: Any) -> str | None:
    return next((name for name in names if name and name in frame), None)
