"""The nodes that clean the images, train the plain network, and harden copies of it."""

import logging
import time
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn

from layerwatch.activations.devices import choose_device, seeded
from layerwatch.errors import with_settings
from layerwatch.files.image_sets import ImageSet
from layerwatch.models.autoencoder import Autoencoder, fit_autoencoder
from layerwatch.models.training import Training
from layerwatch.pipelines.image import nodes as image
from layerwatch.robustness.cleaning.changes import UNSEEN_TRAINING_DATA
from layerwatch.robustness.cleaning.images import clean_images
from layerwatch.robustness.hardening import Recipe, harden
from layerwatch.storage.archive import content_digest, load_archive, save_archive
from layerwatch.studies.planted_errors import repair_effects

logger = logging.getLogger(__name__)


def hold_out(images: ImageSet, settings: dict[str, Any]) -> tuple[ImageSet, ImageSet]:
    """A public set ends with its official test images, so `last` holds those out."""
    count = settings["held_out"]
    if settings["last"]:
        return images[:-count], images[-count:]
    return images.hold_out(count, settings["seed"])


def clean(
    images: ImageSet, held_out: ImageSet, faults: list[str], model: dict[str, Any], device: str
) -> tuple[ImageSet, pd.DataFrame, pd.DataFrame]:
    kept, labels, changes = clean_images(
        images.images, images.labels.tolist(), held_out.images, faults, device
    )
    for note in changes.notes:
        logger.warning(note)
    parts = [changes.summary("the training set")]
    if model["name"] and (model["weights"] or not model["train"]):
        parts.append(UNSEEN_TRAINING_DATA)
    return ImageSet(kept, torch.tensor(labels)), changes.table, pd.DataFrame(parts)


def plant_errors(
    images: ImageSet, held_out: ImageSet, settings: dict[str, Any], device: str
) -> pd.DataFrame:
    return repair_effects(
        images[: settings["images"]], held_out[:1000], settings["epsilon"], device
    )


Weights = dict[str, torch.Tensor]

PLAIN = "plain"


def read_recipes(entries: dict[str, Any]) -> dict[str, Recipe]:
    """In configuration, None switches a recipe off."""
    return {
        name: with_settings(Recipe, {key: one for key, one in entry.items() if key != "training"})
        for name, entry in entries.items()
        if entry is not None
    }


def train_autoencoder(images: ImageSet, device: str) -> Weights:
    return dict(fit_autoencoder(images, choose_device(device)).state_dict())


def build_autoencoder(weights: Weights, images: ImageSet, device: str) -> Autoencoder:
    model = Autoencoder(images.images.shape[1:])
    model.load_state_dict(weights)
    return model.to(choose_device(device)).requires_grad_(False)


def train_networks(
    images: ImageSet,
    autoencoder: Autoencoder,
    model: dict[str, Any],
    training: dict[str, Any],
    recipes: dict[str, Any],
    device: str,
) -> dict[str, Weights]:
    """Each recipe goes on from the plain network, and is kept under a digest of its causes."""

    def trained(name: str, start: nn.Module, recipe: Recipe, settings: dict[str, Any]) -> nn.Module:
        causes = [repr(recipe), settings, images, dict(start.state_dict())]
        path = Path(model["store"]) / f"hardened-{content_digest(causes)[:16]}.lw"
        if not path.exists():
            began, adam = time.perf_counter(), settings.pop("adam")
            made = harden(
                start, images, recipe, with_settings(Training, settings), adam, autoencoder
            )
            save_archive(path, dict(made.state_dict()))
            logger.info("Trained %s in %.0f s", name, time.perf_counter() - began)
        return _loaded(recipe.prepare(start), load_archive(path))

    with seeded(training["seed"]):
        own = {key: value for key, value in training.items() if key != "adam"}
        first = image.obtain_weights(images, model, own, device)
    plain = image.build_network(first, images, model, device).as_classifier()
    if model["name"] and model["train"]:
        plain = trained(PLAIN, plain, Recipe(), dict(training))
    networks = {PLAIN: plain} | {
        name: trained(name, plain, recipe, training | recipes[name].get("training", {}))
        for name, recipe in read_recipes(recipes).items()
    }
    return {"": first} | {name: dict(one.state_dict()) for name, one in networks.items()}


def build_networks(
    weights: dict[str, Weights],
    images: ImageSet,
    model: dict[str, Any],
    recipes: dict[str, Any],
    device: str,
) -> dict[str, nn.Module]:
    shape = image.build_network(weights[""], images, model, device).as_classifier()
    chosen = {PLAIN: Recipe()} | read_recipes(recipes)
    return {name: _loaded(one.prepare(shape), weights[name]) for name, one in chosen.items()}


def _loaded(model: nn.Module, weights: Weights) -> nn.Module:
    model.load_state_dict(weights)
    return model.eval()
