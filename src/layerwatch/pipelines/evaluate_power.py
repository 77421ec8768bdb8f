"""Shift the held-out images, and test every method on windows of them."""

from pathlib import Path
from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark import tables
from layerwatch.benchmark.failing_loudly import failing_loudly
from layerwatch.benchmark.grid import run_grid
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.subject import Subject
from layerwatch.benchmark.suite import Protocol, Suite
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.method import Readings
from layerwatch.files.image_sets import ImageSet


def shift_images(
    network: Subject, images: ImageSet, protocol: Protocol, shifts: dict[str, Any]
) -> Suite:
    return failing_loudly(
        network, images, shifts["largest_epsilon"], protocol.seed, Path(shifts["store"])
    )


def test_windows(
    network: Subject,
    suite: Suite,
    study: Study,
    protocol: Protocol,
    readings: dict[str, Readings],
    detectors: dict[str, FittedDetector],
) -> pd.DataFrame:
    return run_grid(network, suite, study, protocol, (readings, detectors))


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                shift_images,
                ["network", "held_out", "protocol", "params:shifts"],
                "suite",
                name="shift_images",
            ),
            Node(
                tables.harm,
                ["network", "suite", "protocol", "params:harm_tolerance"],
                "harm",
                name="measure_harm",
            ),
            Node(
                test_windows,
                ["network", "suite", "study", "protocol", "readings", "detectors"],
                "runs",
                name="test_windows",
            ),
            Node(tables.power_table, "runs", "power", name="tabulate_power"),
            Node(tables.summary, "runs", "summary", name="summarize"),
            Node(
                tables.differences,
                ["runs", "params:baseline"],
                "differences",
                name="compare_with_baseline",
            ),
        ]
    )
