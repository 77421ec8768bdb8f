"""Gather the clean lines and the shifted sets."""

from typing import Any

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.text_suite import TextSuite, text_suite
from layerwatch.files.text_sets import TextSet


def gather(
    source: tuple[TextSet, dict[str, TextSet]], settings: dict[str, Any]
) -> tuple[TextSet, TextSuite]:
    clean, shifts = source
    shifts = {name: lines[: settings["lines_a_shift"]] for name, lines in shifts.items()}
    return clean, text_suite(clean, shifts, settings["match_lengths"], settings["seed"])


def create_pipeline() -> Pipeline:
    return Pipeline([Node(gather, ["source", "params:data"], ["held_out", "suite"], name="gather")])
