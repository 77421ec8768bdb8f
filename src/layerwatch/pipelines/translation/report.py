"""Put the results on one page."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.study import Study
from layerwatch.benchmark.suite import CLEAN, Protocol
from layerwatch.benchmark.tables import mean_power
from layerwatch.benchmark.text_suite import TextSuite
from layerwatch.reports.text_study import text_report


def write_report(
    suite: TextSuite,
    study: Study,
    protocol: Protocol,
    model: str,
    baseline: str,
    beam: dict[str, Any],
    runs: pd.DataFrame,
    **tables: pd.DataFrame,
) -> tuple[str, dict[str, bytes]]:
    deltas = runs[runs["shift"] != CLEAN].groupby(["shift", "method", "n"])["delta"].nunique()
    facts = {
        "alpha": study.settings.alpha,
        "protocol": protocol,
        "model": model,
        "baseline": baseline,
        "beam": beam,
        "lines": {name: len(lines) for name, lines in suite.versions.items()},
        "partial": [list(cell) for cell in deltas[deltas < len(protocol.deltas)].index],
    }
    return text_report(tables | {"by_size": mean_power(runs, "shift", "n")}, facts)


def create_pipeline() -> Pipeline:
    data = "suite study protocol runs summary differences importance quality documents suspects"
    inputs = {name: name for name in data.split()}
    inputs |= {"model": "params:model.name", "baseline": "params:baseline", "beam": "params:beam"}
    return Pipeline([Node(write_report, inputs, ["report", "figures"], name="write_report")])
