"""The work behind `layerwatch fit` and `layerwatch check`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from layerwatch.activations.network import choose_device
from layerwatch.detectors.detector import Detector
from layerwatch.detectors.result import Result
from layerwatch.errors import InputError, RowError
from layerwatch.files.inputs import Inputs, open_inputs
from layerwatch.files.labels import read_class_names, read_labels
from layerwatch.models.loading import LoadedModel, load_model, load_tokenizer
from layerwatch.storage.archive import save_archive


def open_model(
    model: str, weights: Path | None, model_args: dict[str, Any], tokenizer: str | None, device: str
) -> LoadedModel:
    loaded = load_model(model, weights, model_args)
    loaded.model.to(choose_device(device))
    return loaded if tokenizer is None else replace(loaded, tokenizer=load_tokenizer(tokenizer))


def fit(
    loaded: LoadedModel,
    reference: Path,
    out: Path,
    anomalies: Path | None,
    groups: str | None,
    labels: str | None,
    classes: Path | None,
    preparation: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    detector = Detector(loaded.model, tokenizer=loaded.tokenizer, **settings)
    text = loaded.tokenizer is not None
    chosen = replace(loaded.preparation, **preparation)
    inputs = open_inputs(reference, chosen, text, groups, labels)
    truth = None if labels is None else read_labels(labels, reference, inputs.names)
    names = None if classes is None else read_class_names(classes)
    own = None if anomalies is None else open_inputs(anomalies, inputs.preparation, text).examples
    with _naming_rows(reference, inputs):
        detector.fit(inputs.examples, truth, own, inputs.groups, names)
    save_archive(out, replace(detector.fitted, preparation=inputs.preparation))


def check(
    loaded: LoadedModel, window: Path, detector_path: Path, groups: str | None, tolerance: float
) -> Result:
    detector = Detector.load(detector_path, loaded.model, loaded.tokenizer)
    fitted = detector.fitted
    text = loaded.tokenizer is not None or fitted.tokenizer is not None
    inputs = open_inputs(window, fitted.preparation or loaded.preparation, text, groups)
    with _naming_rows(window, inputs):
        return detector.test(inputs.examples, inputs.groups, tolerance).named(inputs.names)


@contextmanager
def _naming_rows(path: Path, inputs: Inputs) -> Iterator[None]:
    """The library counts rows; the user of a file wants the line or the image."""
    try:
        yield
    except RowError as error:
        if error.row >= len(inputs.names or ()):
            raise
        raise InputError(f"{path}, {(inputs.names or [])[error.row]} {error.cause}") from error
