"""Put the results on one page."""

import pandas as pd
from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.accuracy import accuracy_errors
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.suite import Protocol, Suite, sample_images
from layerwatch.benchmark.tables import mean_power
from layerwatch.reports.image_study import image_report


def write_report(
    suite: Suite,
    study: Study,
    protocol: Protocol,
    baseline: str,
    tolerance: float,
    every: int,
    runs: pd.DataFrame,
    **tables: pd.DataFrame,
) -> tuple[str, dict[str, bytes]]:
    tables |= {"by_size": mean_power(runs, "n"), "by_shift": mean_power(runs, "shift", "n")}
    facts = {
        "alpha": study.settings.alpha,
        "protocol": protocol,
        "pool_size": len(suite.labels) - protocol.reference_size,
        "baseline": baseline,
        "tolerance": tolerance,
        "every": every,
        "errors": accuracy_errors(tables["accuracy"]),
    }
    return image_report(tables, sample_images(suite), facts)


def create_pipeline() -> Pipeline:
    data = (
        "suite",
        "study",
        "protocol",
        "runs",
        "summary",
        "differences",
        "harm",
        "importance",
        "accuracy",
        "delays",
    )
    inputs = {name: name for name in data}
    inputs |= {"baseline": "params:baseline", "tolerance": "params:harm_tolerance"}
    inputs |= {"every": "params:false_alarm_every"}
    return Pipeline([Node(write_report, inputs, ["report", "figures"], name="write_report")])
