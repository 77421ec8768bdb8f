"""Shifts whose true labels are known: corruptions, faults of image pipelines, and real data."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from other_networks import trained_resnet20, usps
from PIL import Image
from torch import nn
from torch.nn import functional
from trained_models import FOLDER, image_network, images, read_tsv, table_network

from layerwatch import Detector
from layerwatch.activations.devices import seeded
from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import NATURAL, natural
from layerwatch.files.arrays import read_npz
from layerwatch.files.image_sets import ImageSet, to_bytes, to_unit
from layerwatch.studies.suite import CLEAN
from layerwatch.studies.unseen_shifts import unseen_suite

REFERENCE, WINDOW = 4000, 1000
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

Labelled = tuple[Any, torch.Tensor]


@dataclass
class Case:
    """One reference for one model, and its windows by suite and by name."""

    model: nn.Module
    reference: Labelled
    windows: dict[tuple[str, str], Labelled]
    tokenizer: Any = None

    def fit(self, labelled: bool = True) -> Detector:
        inputs, labels = self.reference
        return Detector(self.model, tokenizer=self.tokenizer).fit(
            inputs, labels if labelled else None
        )

    @torch.no_grad()
    def outputs(self, inputs: Any, model: nn.Module | None = None) -> torch.Tensor:
        model = self.model if model is None else model
        if self.tokenizer is None:
            return torch.cat([model(part) for part in inputs.split(200)])
        parts = (inputs[at : at + 16] for at in range(0, len(inputs), 16))
        tokens = (self.tokenizer(part, padding=True, return_tensors="pt") for part in parts)
        return torch.cat([getattr(found := model(**one), "logits", found) for one in tokens])


def order(count: int, seed: int) -> torch.Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


def corrupted(pool: ImageSet, seed: int) -> dict[str, torch.Tensor]:
    """Pixels from 0 to 1. Each seed has its own strength of each natural corruption."""
    unit, draws = to_unit(pool.images), Draws(seed)
    versions = {name: to_unit(one) for name, one in unseen_suite(pool, seed).versions.items()}
    del versions[CLEAN]
    for at, name in enumerate(NATURAL):
        versions[name] = natural(unit, name, 1 + (seed + at) % 5, draws)
    noisy = unit + 0.02 * (1 + seed % 5) * draws.normal(*unit.shape)
    return versions | {"noise": to_unit(to_bytes(noisy))}


def _jpeg(unit: torch.Tensor, quality: int) -> torch.Tensor:
    def again(pixels: np.ndarray) -> np.ndarray:
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
        return np.array(Image.open(file))

    saved = np.stack([again(one) for one in to_bytes(unit).permute(0, 2, 3, 1).numpy()])
    return to_unit(torch.from_numpy(saved).permute(0, 3, 1, 2))


def pipeline_faults(unit: torch.Tensor) -> dict[str, torch.Tensor]:
    def resized(some: torch.Tensor, side: int, mode: str) -> torch.Tensor:
        return functional.interpolate(some, side, mode=mode)

    faults = {
        "grey": unit.mean(1, keepdim=True).expand_as(unit),
        "mirrored": unit.flip(3),
        "on its side": unit.rot90(1, (2, 3)),
        "linear light": unit**2.2,
        "thumbnail": resized(resized(unit, 24, "area"), 32, "bilinear"),
        "nearest": resized(resized(unit, 28, "nearest"), 32, "nearest"),
        "cropped": resized(unit[..., 2:-2, 2:-2], 32, "bilinear"),
        "letterboxed": functional.pad(resized(unit, 26, "area"), (3, 3, 3, 3)),
        "jpeg 90": _jpeg(unit, 90),
        "jpeg 50": _jpeg(unit, 50),
    }
    return {name: to_unit(to_bytes(one)) for name, one in faults.items()}


def photos(seed: int) -> Iterator[Case]:
    subject, cifar = trained_resnet20(FOLDER)
    cifar, normalize = cifar[order(len(cifar), seed)], subject.preparation.normalize
    pool, other = (
        cifar[-WINDOW:],
        ImageSet.from_arrays(*read_npz(FOLDER / "photos/imagenet_as_cifar.npz")),
    )
    unit, other = to_unit(pool.images), other[order(len(other), seed)[:WINDOW]]
    windows = {}
    for suite, versions in (
        ("corrupted photos", corrupted(pool, seed)),
        ("pipeline faults", pipeline_faults(unit)),
    ):
        windows |= {(suite, name): (normalize(one), pool.labels) for name, one in versions.items()}
    windows["pipeline faults", "not normalised"] = unit, pool.labels
    windows["other photos", "imagenet"] = normalize(to_unit(other.images)), other.labels
    reference = cifar[:REFERENCE]
    yield Case(subject.model, (normalize(to_unit(reference.images)), reference.labels), windows)


def digits(seed: int) -> Iterator[Case]:
    held_out, postal = images("mnist")[1], usps(FOLDER)
    held_out, postal = (
        held_out[order(len(held_out), seed)],
        postal[order(len(postal), seed)[:WINDOW]],
    )
    pool, reference = held_out[-WINDOW:], held_out[:REFERENCE]
    versions = corrupted(pool, seed) | {"half as bright": to_unit(pool.images // 2)}
    del versions["swapped_channels"]
    windows = {("corrupted digits", name): (one, pool.labels) for name, one in versions.items()}
    windows["postal digits", "usps"] = to_unit(postal.images), postal.labels
    for design in ("plain", "resnet"):
        yield Case(
            image_network("mnist", design), (to_unit(reference.images), reference.labels), windows
        )


def with_broken_columns(
    rows: torch.Tensor, labels: torch.Tensor, name: str, columns: list[int]
) -> dict:
    """Each column in turn goes missing, and is filled with zeros or with its median."""
    return {
        ("missing columns", f"{name} {at} {filling}"): (
            rows.index_fill(1, torch.tensor(at), value),
            labels,
        )
        for at in columns
        for filling, value in (("zero", 0), ("median", float(rows[:, at].median())))
    }


def hospitals(seed: int) -> Iterator[Case]:
    arrays = {k: torch.from_numpy(v) for k, v in np.load(FOLDER / "tables/heart_split.npz").items()}
    rows, labels = (
        torch.cat([arrays[f"{x}_{part}"] for x in ("train", "val", "iid_test")])
        for part in ("data", "labels")
    )
    reference, training = order(len(rows), seed).split_with_sizes([170, len(rows) - 170])
    for name, columns in (("all", list(range(9))), ("no cholesterol", [0, 1, 2, 3, 5, 6, 7, 8])):
        own, shifted = rows[:, columns].float(), arrays["ood_test_data"][:, columns].float()
        model = table_network(own[training], labels[training], 2, seed)
        windows = {("hospitals", name): (shifted, arrays["ood_test_labels"])}
        yield Case(model, (own[reference], labels[reference]), windows)


def gas(seed: int) -> Iterator[Case]:
    arrays = np.load(FOLDER / "tables/gas.npz")
    rows, labels, batch = (torch.from_numpy(arrays[key]) for key in ("features", "labels", "batch"))
    early = (batch <= 2).nonzero()[:, 0]
    training, reference = early[order(len(early), seed)].chunk(2)
    windows = {
        ("sensor drift", str(at)): (rows[batch == at], labels[batch == at])
        for at in batch.unique().tolist()[2:]
    }
    yield Case(
        table_network(rows[training], labels[training], 6, seed),
        (rows[reference], labels[reference]),
        windows,
    )


class Embeddings(nn.Module):
    """Age, and a vector for the code in each other column."""

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(size, 4) for size in sizes)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        vectors = [table(rows[:, at].long()) for at, table in enumerate(self.tables, 1)]
        return torch.cat([(rows[:, :1] - 40) / 23, *vectors], 1)


def census_rows() -> tuple[torch.Tensor, torch.Tensor, int]:
    """Age and the categories' codes, who is employed, and how many rows are of the first year."""
    first, later, truth = (
        pd.read_parquet(FOLDER / f"tables/census_{part}.parquet")
        for part in ("reference", "analysis", "analysis_target")
    )
    frame = pd.concat([first, later.merge(truth, on="id")])
    codes = [pd.factorize(frame[name], sort=True)[0] for name in first.select_dtypes("category")]
    rows = torch.tensor(np.column_stack([frame["AGEP"], *codes])).float()
    return rows, torch.tensor(frame["employed"].to_numpy()), len(first)


def census(seed: int) -> Iterator[Case]:
    rows, labels, first = census_rows()
    reference, spare, training = order(first, seed).split_with_sizes([10_000, 2000, first - 12_000])
    with seeded(seed):
        embeddings = Embeddings((rows[:, 1:].amax(0).long() + 1).tolist())
    model = table_network(rows[training], labels[training], 2, seed, first=embeddings)
    chunks = torch.arange(first, len(rows)).split(5000)[:41]
    windows = {("census", str(at)): (rows[some], labels[some]) for at, some in enumerate(chunks)}
    windows |= with_broken_columns(rows[spare], labels[spare], "census", [0, 1, 2, 3, 4])
    yield Case(model, (rows[reference], labels[reference]), windows)


def weather(seed: int) -> Iterator[Case]:
    days = torch.tensor(pd.read_csv(FOLDER / "tables/weather.csv").to_numpy()).float()
    rows, labels = days[:, :-1], days[:, -1].long()
    reference, spare, training = order(len(rows), seed).split_with_sizes(
        [REFERENCE, WINDOW, len(rows) - REFERENCE - WINDOW]
    )
    windows = with_broken_columns(rows[spare], labels[spare], "weather", list(range(8)))
    yield Case(
        table_network(rows[training], labels[training], 2, seed),
        (rows[reference], labels[reference]),
        windows,
    )


def sentiment(seed: int) -> Iterator[Case]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    def some(name: str, count: int) -> Labelled:
        frame = read_tsv(f"sentiment/{name}.tsv").sample(count, random_state=seed)
        return list(frame["text"]), torch.tensor(frame["label"].to_numpy())

    names = ("tweeteval_test", "uci_amazon", "uci_imdb", "uci_yelp")
    yield Case(
        AutoModelForSequenceClassification.from_pretrained(SENTIMENT).eval(),
        some("sst2_test", 600),
        {("sentiment", name): some(name, 300) for name in names},
        AutoTokenizer.from_pretrained(SENTIMENT),
    )


SUITES = {one.__name__: one for one in (photos, digits, hospitals, gas, census, weather, sentiment)}
