"""Options that several commands share. One that is not given is None."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from layerwatch.cli.guard import EXISTING

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

MODEL_NAMES = ("model", "weights", "model_args", "tokenizer", "processor", "device")


def _json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise ValueError('write a JSON object, such as {"num_classes": 10}')
    return value


def with_options(options: list[Decorator]) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


MODEL: list[Decorator] = [
    click.option(
        "--model",
        help="module:attribute, file.py:attribute, torchvision:NAME, timm:NAME, hf:NAME or "
        "fairseq:CHECKPOINT. Without it, a table or embeddings are tested alone.",
    ),
    click.option(
        "--weights",
        type=click.Path(path_type=Path),
        help="A state dict: .pt, .safetensors or .npz.",
    ),
    click.option(
        "--model-args",
        type=_json_object,
        metavar="JSON",
        help="Keyword arguments for its constructor.",
    ),
    click.option("--tokenizer", help="A Hugging Face name or folder, for text."),
    click.option(
        "--processor", help="file.py:function, from a data frame or an image to its input."
    ),
    click.option("--device", help="cpu, cuda or cuda:1; by default, a GPU if there is one."),
]
HISTORY = click.option("--history", help="The folder that checks and versions are kept in.")
_SHARED: list[Decorator] = [
    click.option("--detector", "-d", help="The detector's file; by default, detector.lw."),
    HISTORY,
    click.option("--webhook", help="A URL to post alerts to, as Slack takes them."),
    click.option("--labels", help="The column of a table that holds its labels."),
    click.option("--classes", type=EXISTING, help="The names of the model's classes, one a line."),
]
CHECKING: list[Decorator] = [
    *_SHARED,
    click.option("--tolerance", type=float, help="A harmless loss of accuracy; by default, 0.02."),
    click.option("--time", help="A table's column of times; by default, its timestamp."),
    click.option("--period", help="hour, day, week, month or year; by default, chosen."),
    click.option("--segment", help="A column to break the history down by, or `subfolders`."),
    click.option("--late-labels", help="A table of ids and labels, or a folder of such tables."),
    click.option(
        "--silence-hours", type=float, help="Alert after so long with no data; by default, 24."
    ),
    click.option("--false-alarm-every", type=float, help="Clean examples; by default, a million."),
]
RETRAINING: list[Decorator] = [
    click.option("--train", help="file.py:function, called as train(model, inputs, labels)."),
    click.option("--quality", help="file.py:function, called likewise. Higher is better."),
    click.option("--reference", help="Labelled old data that the model was not trained on."),
    click.option("--training", help="The labelled data that it was trained on."),
]
ONLY_RETRAINING = _SHARED + RETRAINING
