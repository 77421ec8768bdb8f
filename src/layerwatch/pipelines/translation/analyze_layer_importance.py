"""Sum the thesis method's sensor importance by block and by kind of output."""

from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.importance import attention_importance


def create_pipeline() -> Pipeline:
    return Pipeline([Node(attention_importance, "detectors", "importance", name="sum_by_block")])
