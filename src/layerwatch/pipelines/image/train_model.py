"""Train the network once, or take the user's own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from kedro.pipeline import Node, Pipeline

from layerwatch.activations.network import choose_device
from layerwatch.benchmark.subject import Subject
from layerwatch.errors import with_settings
from layerwatch.files.image_sets import ImageSet
from layerwatch.models.loading import LoadedModel, load_model
from layerwatch.models.resnet import resnet18_like
from layerwatch.models.training import Training, trained_resnet


def obtain_weights(
    images: ImageSet, model: dict[str, Any], training: dict[str, Any], device: str
) -> dict[str, torch.Tensor]:
    if model["name"]:
        return dict(
            load_model(model["name"], model["weights"], model["arguments"]).model.state_dict()
        )
    settings = with_settings(Training, training)
    return trained_resnet(images, settings, Path(model["store"]), choose_device(device))


def build_network(
    weights: dict[str, torch.Tensor], images: ImageSet, model: dict[str, Any], device: str
) -> Subject:
    if model["name"]:
        loaded = load_model(model["name"], model["weights"], model["arguments"])
    else:
        loaded = LoadedModel(resnet18_like(weights))
    loaded.model.load_state_dict(weights)
    channels, height, width = images.images.shape[1:]
    stated = {key: model[key] for key in ("mean", "deviation") if model[key]}
    size = height if height == width else None
    preparation = replace(loaded.preparation, size=size, channels=channels, **stated)
    subject = Subject(loaded.model, preparation).to(choose_device(device))
    return subject.learn_meaning(images.images[:16])


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                obtain_weights,
                ["training_set", "params:model", "params:training", "params:device"],
                "weights",
                name="obtain_weights",
            ),
            Node(
                build_network,
                ["weights", "held_out", "params:model", "params:device"],
                "network",
                name="build_network",
            ),
        ]
    )
