"""Clean the training images, and measure what each kind of repair earns."""

import logging
from typing import Any

import pandas as pd
import torch
from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.planted_errors import repair_effects
from layerwatch.files.image_sets import ImageSet
from layerwatch.robustness.cleaning.changes import UNSEEN_TRAINING_DATA
from layerwatch.robustness.cleaning.images import clean_images

logger = logging.getLogger(__name__)


def clean(
    images: ImageSet, held_out: ImageSet, faults: list[str], model: dict[str, Any]
) -> tuple[ImageSet, pd.DataFrame, pd.DataFrame]:
    kept, labels, changes = clean_images(
        images.images, images.labels.tolist(), held_out.images, faults
    )
    for note in changes.notes:
        logger.warning(note)
    parts = [changes.summary("the training set")]
    if model["name"] and (model["weights"] or not model["train"]):
        parts.append(UNSEEN_TRAINING_DATA)
    return ImageSet(kept, torch.tensor(labels)), changes.table, pd.DataFrame(parts)


def plant_errors(images: ImageSet, held_out: ImageSet, settings: dict[str, Any]) -> pd.DataFrame:
    return repair_effects(images[: settings["images"]], held_out[:1000], settings["epsilon"])


def create_pipeline() -> Pipeline:
    data = ["raw_set", "held_out"]
    return Pipeline(
        [
            Node(
                clean,
                [*data, "params:faults", "params:model"],
                ["training_set", "changes_table", "cleaning_table"],
                name="clean",
            ),
            Node(plant_errors, [*data, "params:planted"], "repairs_table", name="plant_errors"),
        ]
    )
