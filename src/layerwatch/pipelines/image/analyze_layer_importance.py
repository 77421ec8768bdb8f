"""Sum the thesis method's sensor importance by block."""

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.importance import block_importance


def create_pipeline() -> Pipeline:
    return Pipeline([Node(block_importance, "detectors", "importance", name="sum_by_block")])
