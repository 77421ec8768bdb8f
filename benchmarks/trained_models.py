"""Small networks for the real suites, trained once and kept. They need LAYERWATCH_DATA."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import pandas as pd
import torch
from common import DATA
from torch import nn
from torch.nn import functional

from layerwatch.activations.devices import seeded
from layerwatch.files.image_sets import IMAGE_SETS, ImageSet
from layerwatch.models.resnet import resnet18
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train
from layerwatch.storage.archive import load_archive, save_archive

FOLDER = Path(os.environ["LAYERWATCH_DATA"])
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
HELD_OUT = 10_000


def kept(name: str, model: nn.Module, teach: Callable[[nn.Module], None]) -> nn.Module:
    path = DATA / f"06_models/benchmarks/{name}.lw"
    if not path.exists():
        teach(model)
        save_archive(path, dict(model.state_dict()))
    model.load_state_dict(load_archive(path))
    return model.eval()


@cache
def images(name: str) -> tuple[ImageSet, ImageSet]:
    """Those to train on, and the others."""
    return IMAGE_SETS[name](DATA / "01_raw").hold_out(HELD_OUT, 0)


def of_classes(data: ImageSet, classes: Sequence[int]) -> ImageSet:
    """Their images, with the classes numbered from 0."""
    chosen = data[torch.isin(data.labels, torch.tensor(classes)).nonzero()[:, 0]]
    return ImageSet(chosen.images, torch.searchsorted(torch.tensor(classes), chosen.labels))


def group_norm_cnn(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after, stride in ((3, 24, 1), (24, 48, 2), (48, 64, 2), (64, 64, 1), (64, 96, 2)):
        layers += [nn.Conv2d(before, after, 3, stride, 1), nn.GroupNorm(4, after), nn.ReLU()]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, classes)
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


def image_network(data: str, design: str, classes: Sequence[int] = range(10)) -> nn.Module:
    """A `resnet` has batch normalisation, `group_norm` has not, and `plain` has no norm at all."""
    digits, classes = data == "mnist", list(classes)
    with seeded(0):
        model = {
            "resnet": lambda: resnet18(1 if digits else 3, len(classes), 16 if digits else 32),
            "group_norm": lambda: group_norm_cnn(len(classes)),
            "plain": lambda: small_cnn(classes=len(classes)),
        }[design]()
    examples = of_classes(images(data)[0][: 20_000 if digits else None], classes)
    settings = Training(
        epochs=3 if digits else 8, batch_size=128, learning_rate=0.004, mirror=not digits
    )
    name = f"{data}-{design}-{''.join(map(str, classes))}"
    return kept(name, model, lambda one: train(one, examples, settings, adam=True))


class Scaling(nn.Module):
    def __init__(self, rows: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", rows.mean(0))
        self.register_buffer("deviation", rows.std(0) + 1e-6)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows - self.mean) / self.deviation


def descend(
    model: nn.Module, rows: torch.Tensor, targets: torch.Tensor, steps: int, loss: Callable
) -> nn.Module:
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=0.05)
    with torch.enable_grad():
        for chosen in torch.randint(len(rows), (steps, 128)):
            optimizer.zero_grad()
            loss(model(rows[chosen]), targets[chosen]).backward()
            optimizer.step()
    return model.eval()


def table_network(
    rows: torch.Tensor,
    targets: torch.Tensor,
    outputs: int,
    seed: int,
    loss: Callable = functional.cross_entropy,
    first: nn.Module | None = None,
) -> nn.Module:
    """Two hidden layers, behind `first` or behind the scaling of each column."""
    with seeded(seed):
        first = first or Scaling(rows)
        width = first(rows[:2]).shape[1]
        hidden = nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        model = nn.Sequential(first, *hidden, nn.Linear(64, outputs))
        return descend(model, rows, targets, min(1500, len(rows) // 4), loss)


def read_tsv(name: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / name, sep="\t", quoting=3, na_filter=False)


@cache
def texts_by_source() -> dict[str, list[str]]:
    """Short English texts in lower case, so that only their content tells the sources apart."""
    other, reddit = read_tsv("en_ru/other.tsv"), FOLDER / "reddit/goemotions.en"
    sources = {
        "news": read_tsv("en_ru/news.tsv")["en"],
        "everyday": read_tsv("en_ru/tatoeba.tsv")["en"],
        "medicine": other.query("source == 'tico19'")["en"],
        "reddit": pd.Series(reddit.read_text().splitlines()),
        "films": read_tsv("sentiment/uci_imdb.tsv")["text"],
        "restaurants": read_tsv("sentiment/uci_yelp.tsv")["text"],
        "phones": read_tsv("sentiment/uci_amazon.tsv")["text"],
    }
    short = {name: one[one.str.count(" ").between(3, 24)] for name, one in sources.items()}
    return {
        name: list(one.str.lower().drop_duplicates().sample(800, random_state=0))
        for name, one in short.items()
    }


class SourceClassifier(nn.Module):
    """MiniLM's mean token, and a head with one hidden layer."""

    def __init__(self, encoder: nn.Module, classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Sequential(nn.Linear(384, 128), nn.ReLU(), nn.Linear(128, classes))

    def embed(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        tokens, mask = self.encoder(input_ids, attention_mask)[0], attention_mask[..., None]
        return (tokens * mask).sum(1) / mask.sum(1)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, **_: object
    ) -> torch.Tensor:
        return self.head(self.embed(input_ids, attention_mask))


def source_classifier(sources: Sequence[str], training: int) -> tuple[nn.Module, object]:
    """Trained on so many first texts of each source, and its tokenizer."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    with seeded(0):
        model = SourceClassifier(AutoModel.from_pretrained(MINILM), len(sources)).eval()

    def teach(head: nn.Module) -> None:
        parts = (texts_by_source()[name][:training] for name in sources)
        tokens = (tokenizer(part, padding=True, return_tensors="pt") for part in parts)
        with torch.no_grad(), seeded(0):
            rows = torch.cat([model.embed(one.input_ids, one.attention_mask) for one in tokens])
            classes = torch.arange(len(sources)).repeat_interleave(training)
            descend(head, rows, classes, 200, functional.cross_entropy)

    kept("-".join(sources), model.head, teach)
    return model, tokenizer
