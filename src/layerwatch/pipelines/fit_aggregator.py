"""Fit every method, and save one of them as a detector."""

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.study import Study
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.errors import unknown


def choose_detector(detectors: dict[str, FittedDetector], name: str) -> FittedDetector:
    if name not in detectors:
        raise unknown("saved_method", name, detectors)
    return detectors[name]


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
                ["detectors", "params:saved_method"],
                "detector",
                name="choose_detector",
            ),
        ]
    )
