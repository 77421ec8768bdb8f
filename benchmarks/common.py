"""What the benchmarks share: a finished pipeline run's network and images, and their output."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pandas as pd
import yaml

from layerwatch.files.atomic import write_atomically
from layerwatch.files.image_sets import IMAGE_SETS, ImageSet
from layerwatch.files.preparation import Preparation
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.models.resnet import resnet18_like
from layerwatch.storage.archive import load_archive
from layerwatch.studies.suite import Suite

DATA = Path("data")
SEEDS = range(5)


def configured_methods() -> dict[str, dict]:
    return yaml.safe_load(Path("conf/base/parameters.yml").read_text())["image"]["methods"]


def cifar10() -> ImageSet:
    return IMAGE_SETS["cifar10"](DATA / "01_raw")


def trained(env: str) -> tuple[ImageClassifier, ImageSet]:
    """The network and held-out images of `kedro run --env=<env>`."""
    weights = load_archive(DATA / f"06_models/image_shift/{env}/weights.lw")
    held_out = load_archive(DATA / f"02_intermediate/image_shift/{env}/held_out.lw")
    return ImageClassifier(resnet18_like(weights), Preparation()), held_out


def shifted(env: str, count: int) -> tuple[ImageClassifier, Suite]:
    """The same network, and the first `count` images of the run's shifts."""
    suite = load_archive(DATA / f"02_intermediate/image_shift/{env}/suite.lw")
    versions = {name: images[:count].clone() for name, images in suite.versions.items()}
    return trained(env)[0], Suite(versions, suite.labels[:count], suite.shifts)


def publish(name: str, table: pd.DataFrame) -> None:
    write_atomically(DATA / f"08_reporting/benchmarks/{name}.csv", table.to_csv(index=False))
    print(table.round(4).to_string(index=False), flush=True)


def over_references(
    name: str, measures: Mapping[str, Callable[[int], Iterable[dict]]]
) -> pd.DataFrame:
    """The rows of each measure, for each of five seeds.

    The command line may name the measures to run. The others' rows are then those last kept.
    """
    folder = DATA / f"08_reporting/benchmarks/{name}"
    for part in sys.argv[1:] or measures:
        rows = [row | {"seed": seed} for seed in SEEDS for row in measures[part](seed)]
        write_atomically(folder / f"{part}.csv", pd.DataFrame(rows).to_csv(index=False))
    kept = (folder / f"{part}.csv" for part in measures)
    return pd.concat([pd.read_csv(path) for path in kept if path.exists()], ignore_index=True)
