"""The commands that work on a user's model and files."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from layerwatch.cli.guard import EXISTING, NEW_FILE, SHIFT, guarded, refuse_overwriting

_MODEL_OPTIONS = ("model", "weights", "model_args", "tokenizer", "device")


def _json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise ValueError('write a JSON object, such as {"num_classes": 10}')
    return value


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--model",
            help="module:attribute, file.py:attribute, torchvision:NAME, timm:NAME, "
            "hf:NAME or fairseq:CHECKPOINT. Without it, a table or embeddings are tested alone.",
        ),
        click.option("--weights", type=EXISTING, help="A state dict: .pt, .safetensors or .npz."),
        click.option(
            "--model-args",
            type=_json_object,
            default="{}",
            metavar="JSON",
            help="Keyword arguments for the model's constructor.",
        ),
        click.option("--tokenizer", help="A Hugging Face name or folder, for text."),
        click.option("--groups", help="A table's column, or a file with each example's group."),
        click.option("--device", default="auto", show_default=True, help="cpu, cuda or cuda:1."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("reference", type=EXISTING)
@_shared_options
@click.option("--out", "-o", type=NEW_FILE, default="detector.lw", show_default=True)
@click.option("--anomalies", type=EXISTING, help="Examples of a shift that you expect.")
@click.option("--labels", help="For estimating accuracy: a file, a column, or `subfolders`.")
@click.option("--classes", type=EXISTING, help="The names of the model's classes, one a line.")
@click.option("--alpha", default=0.05, show_default=True, help="The false-alarm rate.")
@click.option("--seed", default=0, show_default=True)
@click.option("--method", default="default", show_default=True)
@click.option("--layer", "layers", multiple=True, help="A layer's name or pattern; repeatable.")
@click.option("--batch-size", type=int, help="Examples in one forward pass.")
@click.option("--output", help="What the model returns, if that cannot be inferred.")
@click.option("--kind", help="image, text, table, signal or embedding; by default, inferred.")
@click.option("--size", type=click.IntRange(1), help="Scale and crop images to this side.")
@click.option("--channels", type=click.Choice([1, 3]), help="Make images grey or colour.")
@click.option("--mean", type=_numbers, metavar="R,G,B", help="Subtracted from pixels in 0 to 1.")
@click.option("--std", "deviation", type=_numbers, metavar="R,G,B", help="Then divides them.")
@click.option("--column", "columns", multiple=True, help="A table's column to read; repeatable.")
@click.option("--predictions", multiple=True, help="With no model, a column of its logged outputs.")
@click.option("--sample-rate", type=click.IntRange(1), help="Resample sounds to so many hertz.")
def fit(
    reference: Path, out: Path, anomalies: Path | None, groups: str | None, **options: Any
) -> None:
    """Fit a detector on REFERENCE: clean data that the model was not trained on.

    REFERENCE is a folder of images or sounds, .npy, .npz, IDX, lines of text, or a table in CSV,
    .xlsx, JSON or Parquet.
    """
    with guarded():
        from layerwatch import commands

        refuse_overwriting(out, reference, anomalies, options["weights"], options["classes"])
        loaded = commands.open_model(**{name: options[name] for name in _MODEL_OPTIONS})
        preparation = ("size", "channels", "mean", "deviation", "columns", "sample_rate")
        settings = {
            name: options[name]
            for name in ("alpha", "seed", "method", "batch_size", "output", "kind")
        }
        left_out = commands.fit(
            loaded,
            reference,
            out,
            anomalies,
            groups,
            options["labels"],
            options["classes"],
            options["predictions"] or None,
            {name: options[name] for name in preparation if options[name]},
            settings | {"layers": options["layers"] or None},
        )
    if left_out:
        click.echo(f"Left out: {', '.join(f'{name!r} ({why})' for name, why in left_out.items())}")
    click.echo(f"Saved the detector to {out}")


@click.command()
@click.argument("window", type=EXISTING)
@_shared_options
@click.option("--detector", "-d", type=EXISTING, default="detector.lw", show_default=True)
@click.option("--tolerance", default=0.02, show_default=True, help="A harmless loss of accuracy.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--report", type=NEW_FILE, help="Write an HTML page with the suspect inputs.")
def check(
    window: Path,
    detector: Path,
    groups: str | None,
    tolerance: float,
    as_json: bool,
    report: Path | None,
    **model: Any,
) -> None:
    """Test WINDOW for a shift. Exits with 0 for none, 1 for a shift and 2 for an error."""
    with guarded():
        from layerwatch import commands

        refuse_overwriting(report, window, detector, model["weights"])
        result = commands.check(commands.open_model(**model), window, detector, groups, tolerance)
        if report is not None:
            result.to_html(report)
        text = result.to_json() if as_json else repr(result)
    click.echo(text)
    sys.exit(SHIFT if result.shifted else 0)
