"""Test every method on windows of text, and measure what shuffling costs in translation."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.document_order import document_false_alarms
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.suite import Protocol
from layerwatch.benchmark.text_baselines import beam_runs, word_count_runs
from layerwatch.benchmark.text_suite import TextSuite
from layerwatch.benchmark.text_tables import most_suspect, text_summary
from layerwatch.benchmark.translation_quality import quality_curve
from layerwatch.models.translator import Translator
from layerwatch.pipelines.power_grid import grid_nodes


def add_baselines(
    runs: pd.DataFrame,
    network: Translator,
    suite: TextSuite,
    study: Study,
    protocol: Protocol,
    beam: dict[str, Any],
) -> pd.DataFrame:
    alpha = study.settings.alpha
    baselines = [
        word_count_runs(suite, protocol, alpha),
        beam_runs(network, suite, protocol, alpha, **beam),
    ]
    return pd.concat([runs, *baselines], ignore_index=True)


def measure_quality(
    network: Translator, suite: TextSuite, settings: dict[str, Any]
) -> pd.DataFrame:
    return quality_curve(network, suite, **settings)


def create_pipeline() -> Pipeline:
    studied = ["network", "suite", "study", "protocol"]
    documents = ["params:documents.block", "params:documents.windows"]
    return Pipeline(
        [
            *grid_nodes(output="detector_runs"),
            Node(
                add_baselines,
                ["detector_runs", *studied, "params:beam"],
                "runs",
                name="add_baselines",
            ),
            Node(
                document_false_alarms,
                [*studied, "values", *documents],
                "documents",
                name="test_document_order",
            ),
            Node(
                most_suspect,
                ["suite", "protocol", "detector", "values"],
                "suspects",
                name="find_suspects",
            ),
            Node(
                measure_quality,
                ["network", "suite", "params:quality"],
                "quality",
                name="measure_quality",
            ),
            Node(text_summary, ["runs", "params:baseline"], "summary", name="summarize"),
        ]
    )
