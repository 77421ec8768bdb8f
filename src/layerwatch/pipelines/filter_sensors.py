"""Keep the sensors that each method can use."""

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.study import Study


def create_pipeline() -> Pipeline:
    return Pipeline(
        [Node(Study.filter_sensors, ["study", "readings"], "kept_sensors", name="keep_sensors")]
    )
