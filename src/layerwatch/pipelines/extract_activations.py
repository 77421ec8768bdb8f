"""Read each method's sensors on the reference and on its corrupted copies."""

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.study import Study


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                Study.extract_activations,
                ["study", "network", "corrupted"],
                "readings",
                name="read_sensors",
            )
        ]
    )
