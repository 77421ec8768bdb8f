"""The work behind `layerwatch fit` and `layerwatch check`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from layerwatch.detectors.detector import Detector
from layerwatch.detectors.result import Result
from layerwatch.errors import InputError, RowError
from layerwatch.files.images import ImageFiles
from layerwatch.files.inputs import Inputs, open_inputs
from layerwatch.files.labels import read_class_names, read_labels
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.roles import LABELS
from layerwatch.models.loading import LoadedModel
from layerwatch.storage.archive import save_archive


def fit(
    loaded: LoadedModel | None,
    reference: Path,
    out: Path,
    anomalies: Path | None,
    groups: str | None,
    labels: str | None,
    classes: Path | None,
    predictions: Sequence[str] | None,
    preparation: dict[str, Any],
    settings: dict[str, Any],
) -> dict[str, str]:
    """Gives the columns that were left out, each with the reason."""
    detector = Detector(**_parts(loaded), **settings)
    text = loaded is not None and loaded.tokenizer is not None
    chosen = replace(loaded.preparation if loaded else Preparation(), **preparation)
    inputs = _open(loaded, reference, chosen, text, groups, labels)
    truth = None if labels is None else read_labels(labels, reference, inputs.names)
    names = None if classes is None else read_class_names(classes)
    own = None if anomalies is None else _open(loaded, anomalies, inputs.preparation, text).examples
    named: dict[str, Any] = {"columns": chosen.columns, "predictions": predictions}
    with _naming_rows(reference, inputs):
        fitted = detector.fit(inputs.examples, truth, own, inputs.groups, names, **named).fitted
    if fitted.layout and labels and not Path(labels).is_file():  # A later table may have them too.
        fitted = replace(
            fitted,
            layout=replace(fitted.layout, left_out=fitted.layout.left_out | {labels: LABELS}),
        )
    read = fitted.preparation and fitted.preparation.columns
    save_archive(
        out, replace(fitted, preparation=replace(inputs.preparation, columns=read or None))
    )
    return fitted.layout.left_out if fitted.layout else {}


def check(
    loaded: LoadedModel | None,
    window: Path,
    detector_path: Path,
    groups: str | None,
    tolerance: float,
) -> Result:
    detector = Detector.load(detector_path, **_parts(loaded))
    fitted = detector.fitted
    text = (loaded is not None and loaded.tokenizer is not None) or fitted.tokenizer is not None
    preparation = fitted.preparation or (loaded.preparation if loaded else Preparation())
    inputs = _open(loaded, window, preparation, text, groups)
    own_ids = fitted.layout and fitted.layout.ids in getattr(inputs.examples, "columns", ())
    with _naming_rows(window, inputs):
        ids = None if own_ids else inputs.names
        return detector.test(inputs.examples, inputs.groups, tolerance, ids=ids)


def _open(loaded: LoadedModel | None, *arguments: Any) -> Inputs:
    """A model's own processor takes image files as they are."""
    inputs = open_inputs(*arguments)
    if loaded and loaded.processor and isinstance(inputs.examples, ImageFiles):
        return replace(inputs, examples=list(inputs.examples.paths))
    return inputs


def _parts(loaded: LoadedModel | None) -> dict[str, Any]:
    return {key: getattr(loaded, key, None) for key in ("model", "tokenizer", "processor")}


@contextmanager
def _naming_rows(path: Path, inputs: Inputs) -> Iterator[None]:
    """The library counts rows; the user of a file wants the line or the image."""
    try:
        yield
    except RowError as error:
        if error.row >= len(inputs.names or ()):
            raise
        raise InputError(f"{path}, {(inputs.names or [])[error.row]} {error.cause}") from error
