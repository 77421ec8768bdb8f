"""Load the trained translation model."""

from typing import Any

from kedro.pipeline import Node, Pipeline

from layerwatch.activations.network import choose_device
from layerwatch.models.loading import load_model
from layerwatch.models.translator import Translator


def build_network(model: dict[str, Any], device: str) -> Translator:
    loaded = load_model(model["name"], model["weights"], model["arguments"])
    return Translator(loaded.model.to(choose_device(device)), loaded.tokenizer, model["prompt"])


def create_pipeline() -> Pipeline:
    return Pipeline(
        [Node(build_network, ["params:model", "params:device"], "network", name="build_network")]
    )
