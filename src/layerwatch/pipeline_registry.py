"""The pipelines that `kedro run` knows."""

from kedro.pipeline import Pipeline

from layerwatch.pipelines.image import pipeline as image
from layerwatch.pipelines.resuming import GPU
from layerwatch.pipelines.robustness import pipeline as robustness
from layerwatch.pipelines.translation import pipeline as translation
from layerwatch.pipelines.wiring import Stages

_RUN_THE_NETWORK = {
    *("train_model", "corrupt", "extract_activations", "evaluate_power"),
    *("clean_data", "measure", "certify"),
}


def register_pipelines() -> dict[str, Pipeline]:
    """Both tracks, each of their stages alone, and `robustness`."""
    pipelines = {}
    for track, prefix, wired in (
        ("image", "", image),
        ("translation", "translation_", translation),
    ):
        stages = _namespaced(track, wired.create_stages())
        whole = pipelines[f"{track}_shift"] = Pipeline(list(stages.values()))
        pipelines |= {prefix + name: with_network(one, whole) for name, one in stages.items()}
    pipelines["robustness"] = Pipeline(
        list(_namespaced("robustness", robustness.create_stages()).values())
    )
    both = pipelines["image_shift"] + pipelines["translation_shift"]
    return {"__default__": pipelines["image_shift"], "both_tracks": both, **pipelines}


def with_network(stage: Pipeline, whole: Pipeline) -> Pipeline:
    """The network lives in memory, so a stage that runs alone first builds it again."""
    needed = [name for name in stage.inputs() if name.endswith(".network")]
    return stage + whole.only_nodes_with_outputs(*needed) if needed else stage


def _namespaced(track: str, stages: Stages) -> dict[str, Pipeline]:
    made = {}
    for name, nodes in stages.items():
        stage = Pipeline(nodes, namespace=name, prefix_datasets_with_namespace=False)
        stage = stage.tag(GPU) if name in _RUN_THE_NETWORK else stage
        made[name] = Pipeline(stage, namespace=track, parameters=stage.inputs() & {"params:device"})
    return made
