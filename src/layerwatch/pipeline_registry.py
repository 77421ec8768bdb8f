"""The pipelines that `kedro run` knows."""

from importlib import import_module

from kedro.pipeline import Pipeline

_STAGES = (
    "ingest",
    "train_model",
    "corrupt",
    "extract_activations",
    "filter_sensors",
    "fit_aggregator",
    "evaluate_power",
    "analyze_layer_importance",
    "report",
)


def register_pipelines() -> dict[str, Pipeline]:
    """The image track, and each of its stages alone."""
    stages = {name: _stage(name, track="image") for name in _STAGES}
    image_shift = Pipeline(list(stages.values()))
    # The network lives in memory, so a stage that runs alone first rebuilds it from its weights.
    network = image_shift.only_nodes_with_outputs("image.network")
    alone = {
        name: stage + network if "image.network" in stage.inputs() else stage
        for name, stage in stages.items()
    }
    return {"__default__": image_shift, "image_shift": image_shift, **alone}


def _stage(name: str, track: str) -> Pipeline:
    nodes = import_module(f"layerwatch.pipelines.{name}").create_pipeline()
    stage = Pipeline(nodes, namespace=name, prefix_datasets_with_namespace=False)
    return Pipeline(stage, namespace=track, parameters=stage.inputs() & {"params:device"})
