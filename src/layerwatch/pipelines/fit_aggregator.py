"""Fit every method, and save one of them as a detector."""

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.accuracy import with_accuracy
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.suite import Protocol
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.method import Readings
from layerwatch.errors import unknown
from layerwatch.files.image_sets import ImageSet
from layerwatch.files.text_sets import TextSet


def choose_detector(
    detectors: dict[str, FittedDetector],
    readings: dict[str, Readings],
    held_out: ImageSet | TextSet,
    protocol: Protocol,
    name: str,
) -> FittedDetector:
    if name not in detectors:
        raise unknown("saved_method", name, detectors)
    if isinstance(held_out, TextSet):
        return detectors[name]
    reference = held_out[protocol.split(len(held_out), 0)[0]]
    return with_accuracy(detectors[name], readings, reference.labels)


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                Study.fit_aggregators,
                ["study", "network", "readings", "kept_sensors"],
                "detectors",
                name="fit_methods",
            ),
            Node(
                choose_detector,
                ["detectors", "readings", "held_out", "protocol", "params:saved_method"],
                "detector",
                name="choose_detector",
            ),
        ]
    )
