"""Shift the held-out images, and test every method on windows of them."""

from pathlib import Path
from typing import Any

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark import tables
from layerwatch.benchmark.accuracy import accuracy_table
from layerwatch.benchmark.failing_loudly import failing_loudly
from layerwatch.benchmark.streams import stream_delays
from layerwatch.benchmark.subject import Subject
from layerwatch.benchmark.suite import Protocol, Suite
from layerwatch.files.image_sets import ImageSet
from layerwatch.pipelines.power_grid import grid_nodes


def shift_images(
    network: Subject, images: ImageSet, protocol: Protocol, shifts: dict[str, Any]
) -> Suite:
    return failing_loudly(
        network, images, shifts["largest_epsilon"], protocol.seed, Path(shifts["store"])
    )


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
            *grid_nodes(output="runs"),
            Node(tables.summary, "runs", "summary", name="summarize"),
            Node(
                accuracy_table,
                ["suite", "protocol", "readings", "detectors", "values"],
                "accuracy",
                name="estimate_accuracy",
            ),
            Node(
                stream_delays,
                ["suite", "protocol", "detector", "values", "params:false_alarm_every"],
                "delays",
                name="watch_streams",
            ),
        ]
    )
