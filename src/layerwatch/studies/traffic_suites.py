"""Traffic that comes in runs: a writer's digits, a document's sentences and a camera's frames."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from layerwatch.activations.devices import seeded
from layerwatch.activations.network import Network
from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.images import affine
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train
from layerwatch.studies.suite import CLEAN
from layerwatch.studies.traffic import Traffic

_TRAINING_WRITERS, _REFERENCE_WRITERS, _SHIFTED_DIGITS = 150, 180, 6000
_FRAMES_A_SCENE, _SCENES = 15, 200

Drawn = Iterator[tuple[Any, Mapping[str, Any]]]


def _with_shifts(clean: torch.Tensor) -> dict[str, torch.Tensor]:
    unit = to_unit(clean[:_SHIFTED_DIGITS])
    angles, zoom = torch.full((len(unit),), math.radians(20)), torch.ones(len(unit), 2)
    turned = affine(unit, angles, zoom, 0 * zoom, "border")
    return {CLEAN: clean, "turned": to_bytes(turned), "dimmed": to_bytes(0.7 * unit)}


def writers(mnist: ImageSet, path: Path, references: int, seed: int) -> Traffic:
    """MNIST's training digits by their writers (Yadav and Bottou, 2019), with their own CNN."""
    generator, of_digit = np.random.default_rng(seed), np.load(path)["writer"]
    names = generator.permutation(np.unique(of_digit))

    def digits_of(chosen: np.ndarray) -> ImageSet:
        return mnist[
            torch.from_numpy(np.concatenate([np.flatnonzero(of_digit == one) for one in chosen]))
        ]

    def draws() -> Drawn:
        for _ in range(references):
            reference, rest = np.split(
                generator.permutation(names[_TRAINING_WRITERS:]), [_REFERENCE_WRITERS]
            )
            yield digits_of(reference).images, _with_shifts(digits_of(rest).images)

    with seeded(seed):
        model = small_cnn()
    train(
        model,
        digits_of(names[:_TRAINING_WRITERS]),
        Training(epochs=3, batch_size=64, learning_rate=0.004),
        adam=True,
    )
    return Traffic("writers", Network(model), (50, 500, 2000), draws(), to_unit)


def frames(subject: ImageClassifier, images: torch.Tensor, references: int, seed: int) -> Traffic:
    """Each image is a scene, which a drifting and slightly noisy camera films for some frames."""
    random = Draws(seed)

    def film(scenes: torch.Tensor) -> torch.Tensor:
        unit = to_unit(scenes).repeat_interleave(_FRAMES_A_SCENE, 0)
        drift = 0.01 * random.normal(len(scenes), _FRAMES_A_SCENE, 3).cumsum(1).flatten(0, 1)
        moved = affine(unit, drift[:, 0], torch.ones(len(unit), 2), drift[:, 1:] / 2, "border")
        return to_bytes(moved + 0.01 * random.normal(*unit.shape))

    def draws() -> Drawn:
        for _ in range(references):
            reference, rest = images[random.order(len(images))[: 2 * _SCENES]].chunk(2)
            clean = film(rest)
            yield film(reference), {CLEAN: clean, "dimmed": to_bytes(0.7 * to_unit(clean))}

    return Traffic("frames", subject.network, (30, 300), draws(), subject.inputs)


def documents(
    network: Network,
    texts: Sequence[list[str]],
    shifted: Mapping[str, list[str]],
    references: int,
    seed: int,
) -> Traffic:
    """Half of the documents, in random order, are the reference, and the others the traffic."""
    generator = np.random.default_rng(seed)

    def draws() -> Drawn:
        for _ in range(references):
            halves = np.array_split(generator.permutation(len(texts)), 2)
            reference, clean = (
                [line for at in half.tolist() for line in texts[at]] for half in halves
            )
            yield reference, {CLEAN: clean, **shifted}

    return Traffic("documents", network, (20, 100), draws())


def read_documents(folder: Path) -> tuple[list[list[str]], dict[str, list[str]]]:
    """NTREX's news (Federmann et al., 2022), and WMT22's other domains (Kocmi et al., 2022)."""
    news, others = (
        pd.read_csv(folder / name, sep="\t", quoting=3, na_filter=False)
        for name in ("ntrex2019.tsv", "wmt22.tsv")
    )
    shifted = {
        str(name): list(lines) for name, lines in others.groupby("domain")["en"] if name != "news"
    }
    return [list(lines) for _, lines in news.groupby("doc")["en"]], shifted
