"""Certify the images that were attacked, and smooth the networks that were trained on noise."""

from typing import Any

import pandas as pd
import torch
from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark.robustness_tables import Models, certified_table, smoothed_table
from layerwatch.files.image_sets import ImageSet
from layerwatch.pipelines.robustness.train_model import read_recipes
from layerwatch.robustness.certificates.smoothing import Smoothed


def certify_networks(
    networks: Models,
    images: ImageSet,
    attacks: pd.DataFrame,
    survivors: dict[str, torch.Tensor],
    recipes: dict[str, Any],
    smoothing: dict[str, Any],
) -> pd.DataFrame:
    smoothed = [
        smoothed_table(
            f"{name}_smoothed",
            Smoothed(networks[name], recipe.noise, smoothing["samples"], smoothing["confidence"]),
            images[: int(attacks["n"].max())],
            smoothing["radii"],
        )
        for name, recipe in read_recipes(recipes).items()
        if recipe.noise
    ]
    return pd.concat([certified_table(networks, images, attacks, survivors), *smoothed])


def create_pipeline() -> Pipeline:
    inputs = ["networks", "held_out", "attacks_table", "survivors", "params:recipes"]
    return Pipeline(
        [Node(certify_networks, [*inputs, "params:smoothing"], "robustness_table", name="certify")]
    )
