"""The image track's own nodes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from layerwatch.activations.devices import choose_device
from layerwatch.detectors.fitting import Fitting
from layerwatch.errors import with_settings
from layerwatch.files.downloads import data_folder
from layerwatch.files.image_sets import IMAGE_SETS, ImageSet
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.models.loading import LoadedModel, load_model
from layerwatch.models.resnet import resnet18_like
from layerwatch.models.training import Training, trained_resnet
from layerwatch.reports.image_study import image_report
from layerwatch.studies import traffic_suites
from layerwatch.studies.accuracy import accuracy_errors
from layerwatch.studies.failing_loudly import failing_loudly
from layerwatch.studies.suite import Protocol, Suite, sample_images
from layerwatch.studies.tables import mean_power
from layerwatch.studies.traffic import traffic_table


def hold_out(images: ImageSet, settings: dict[str, Any]) -> tuple[ImageSet, ImageSet]:
    return images.hold_out(settings["held_out"] or len(images), settings["seed"])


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
) -> ImageClassifier:
    if model["name"]:
        loaded = load_model(model["name"], model["weights"], model["arguments"])
    else:
        loaded = LoadedModel(resnet18_like(weights))
    loaded.model.load_state_dict(weights)
    channels, height, width = images.images.shape[1:]
    stated = {key: model[key] for key in ("mean", "deviation") if model[key]}
    size = height if height == width else None
    preparation = replace(loaded.preparation, size=size, channels=channels, **stated)
    subject = ImageClassifier(loaded.model, preparation).to(choose_device(device))
    return subject.learn_meaning(images.images[:16])


def shift_images(
    network: ImageClassifier, images: ImageSet, protocol: Protocol, shifts: dict[str, Any]
) -> Suite:
    return failing_loudly(
        network, images, shifts["largest_epsilon"], protocol.seed, Path(shifts["store"])
    )


def meet_traffic(
    network: ImageClassifier, images: ImageSet, settings: dict[str, Any]
) -> pd.DataFrame:
    """Filmed copies of the images and, if asked for, MNIST writer by writer."""
    draws = settings["references"], settings["seed"]
    suites = [traffic_suites.frames(network, images.images, *draws)]
    folder = data_folder("mnist") if settings["writers"] else None
    if folder and (path := folder / "train_writers.npz").exists():
        suites.append(traffic_suites.writers(IMAGE_SETS["mnist"](folder), path, *draws))
    return traffic_table(suites, settings["windows"])


def write_report(
    suite: Suite,
    study: Fitting,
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
