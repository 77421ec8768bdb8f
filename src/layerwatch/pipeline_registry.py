"""The pipelines that `kedro run` knows."""

from importlib import import_module
from importlib.util import find_spec

from kedro.pipeline import Pipeline

from layerwatch.pipelines.resuming import GPU

STAGES = (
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


_OF_ROBUSTNESS = ("ingest", "clean_data", "train_model", "measure", "certify", "audit", "report")
_RUN_THE_NETWORK = {
    *("train_model", "corrupt", "extract_activations", "evaluate_power"),
    *("clean_data", "measure", "certify"),
}


def register_pipelines() -> dict[str, Pipeline]:
    """Both tracks, each of their stages alone, and `robustness`."""
    pipelines = {}
    for track, prefix in (("image", ""), ("translation", "translation_")):
        stages = {name: _stage(name, track) for name in STAGES}
        whole = pipelines[f"{track}_shift"] = Pipeline(list(stages.values()))
        pipelines |= {prefix + name: with_network(one, whole) for name, one in stages.items()}
    pipelines["robustness"] = Pipeline([_stage(name, "robustness") for name in _OF_ROBUSTNESS])
    both = pipelines["image_shift"] + pipelines["translation_shift"]
    return {"__default__": pipelines["image_shift"], "both_tracks": both, **pipelines}


def with_network(stage: Pipeline, whole: Pipeline) -> Pipeline:
    """The network lives in memory, so a stage that runs alone first builds it again."""
    needed = [name for name in stage.inputs() if name.endswith(".network")]
    return stage + whole.only_nodes_with_outputs(*needed) if needed else stage


def _stage(name: str, track: str) -> Pipeline:
    own = f"layerwatch.pipelines.{track}.{name}"
    module = import_module(own if find_spec(own) else f"layerwatch.pipelines.{name}")
    stage = Pipeline(module.create_pipeline(), namespace=name, prefix_datasets_with_namespace=False)
    stage = stage.tag(GPU) if name in _RUN_THE_NETWORK else stage
    return Pipeline(stage, namespace=track, parameters=stage.inputs() & {"params:device"})
