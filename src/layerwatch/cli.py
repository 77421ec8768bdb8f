"""The `layerwatch` command. Heavy imports wait until a command runs."""

import contextlib
import json
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from layerwatch.errors import InputError

SHIFT, ERROR = 1, 2

# Kedro adds this group's commands to its own, and refuses a cli.py without one.
cli = click.Group()

_EXISTING = click.Path(exists=True, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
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
            required=True,
            help="module:attribute, file.py:attribute, torchvision:NAME, timm:NAME, "
            "hf:NAME or fairseq:CHECKPOINT.",
        ),
        click.option("--weights", type=_EXISTING, help="A state dict: .pt, .safetensors or .npz."),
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


@contextlib.contextmanager
def _guarded() -> Iterator[None]:
    """No failure may exit with 1, and nothing that a model prints may reach the JSON."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (InputError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(ERROR)
    except BaseException:
        traceback.print_exc()
        sys.exit(ERROR)


def _refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    if output and output.exists() and any(path and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of the inputs; choose another file to write.")


@click.group()
@click.version_option(package_name="layerwatch")
def main() -> None:
    """Detect that a PyTorch network's inputs have shifted."""


@main.command()
@click.argument("reference", type=_EXISTING)
@_shared_options
@click.option("--out", "-o", type=_NEW_FILE, default="detector.lw", show_default=True)
@click.option("--anomalies", type=_EXISTING, help="Examples of a shift that you expect.")
@click.option("--alpha", default=0.05, show_default=True, help="The false-alarm rate.")
@click.option("--seed", default=0, show_default=True)
@click.option("--method", default="default", show_default=True)
@click.option("--layer", "layers", multiple=True, help="A layer's name or pattern; repeatable.")
@click.option("--batch-size", type=int, help="Examples in one forward pass.")
@click.option("--size", type=click.IntRange(1), help="Scale and crop images to this side.")
@click.option("--channels", type=click.Choice([1, 3]), help="Make images grey or colour.")
@click.option("--mean", type=_numbers, metavar="R,G,B", help="Subtracted from pixels in 0 to 1.")
@click.option("--std", "deviation", type=_numbers, metavar="R,G,B", help="Then divides them.")
@click.option("--column", "columns", multiple=True, help="A table's column to read; repeatable.")
def fit(
    reference: Path, out: Path, anomalies: Path | None, groups: str | None, **options: Any
) -> None:
    """Fit a detector on REFERENCE: clean data that the model was not trained on.

    REFERENCE is a folder of images, .npy, .npz, IDX, lines of text, CSV, JSON Lines or Parquet.
    """
    with _guarded():
        from layerwatch import commands

        _refuse_overwriting(out, reference, anomalies, options["weights"])
        loaded = commands.open_model(**{name: options[name] for name in _MODEL_OPTIONS})
        preparation = ("size", "channels", "mean", "deviation", "columns")
        settings = {name: options[name] for name in ("alpha", "seed", "method", "batch_size")}
        commands.fit(
            loaded,
            reference,
            out,
            anomalies,
            groups,
            {name: options[name] for name in preparation if options[name]},
            settings | {"layers": options["layers"] or None},
        )
    click.echo(f"Saved the detector to {out}")


@main.command()
@click.argument("window", type=_EXISTING)
@_shared_options
@click.option("--detector", "-d", type=_EXISTING, default="detector.lw", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--report", type=_NEW_FILE, help="Write an HTML page with the suspect inputs.")
def check(
    window: Path,
    detector: Path,
    groups: str | None,
    as_json: bool,
    report: Path | None,
    **model: Any,
) -> None:
    """Test WINDOW for a shift. Exits with 0 for none, 1 for a shift and 2 for an error."""
    with _guarded():
        from layerwatch import commands

        _refuse_overwriting(report, window, detector, model["weights"])
        result = commands.check(commands.open_model(**model), window, detector, groups)
        if report is not None:
            result.to_html(report)
        text = result.to_json() if as_json else repr(result)
    click.echo(text)
    sys.exit(SHIFT if result.shifted else 0)
