"""Attack and corrupt every network."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from layerwatch.benchmark import robustness_tables as tables
from layerwatch.benchmark.robustness_tables import Attacking, Models
from layerwatch.errors import with_settings
from layerwatch.files.image_sets import ImageSet
from layerwatch.models.autoencoder import Autoencoder
from layerwatch.pipelines.robustness.train_model import read_recipes
from layerwatch.robustness.reliability import under_natural_corruptions


def attack(networks: Models, images: ImageSet, settings: dict[str, Any]) -> Any:
    return tables.attack_models(networks, images, with_settings(Attacking, settings))


def attack_beyond_norms(
    networks: Models, autoencoder: Autoencoder, images: ImageSet, settings: dict[str, Any]
) -> Any:
    return tables.beyond_norms(networks, autoencoder, images, with_settings(Attacking, settings))


def measure_reliability(
    networks: Models, images: ImageSet, settings: dict[str, Any], recipes: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    some = images[: settings["examples"]]
    natural = under_natural_corruptions(networks, some.images, some.labels)
    seen = {name: recipe.corruptions for name, recipe in read_recipes(recipes).items()}
    reliability = tables.reliability_table(networks, some, settings["shots"])
    return natural, tables.hardening_table(natural, seen), reliability


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                attack,
                ["networks", "held_out", "params:attacks"],
                ["attacks_table", "distances_table", "attacked", "survivors"],
                name="attack",
            ),
            Node(
                attack_beyond_norms,
                ["networks", "autoencoder", "held_out", "params:attacks"],
                ["beyond_norms_table", "painted"],
                name="attack_beyond_norms",
            ),
            Node(
                measure_reliability,
                ["networks", "held_out", "params:reliability", "params:recipes"],
                ["natural_table", "hardening_table", "reliability_table"],
                name="measure_reliability",
            ),
        ]
    )
