"""The commands that work on a user's model and files."""

import sys
from pathlib import Path
from typing import Any

import click

from layerwatch.cli import own
from layerwatch.cli.guard import EXISTING, NEW_FILE, SHIFT, guarded, refuse_overwriting
from layerwatch.cli.options import CHECKING, MODEL, MODEL_NAMES, with_options
from layerwatch.errors import InputError

_GROUPS = click.option("--groups", help="A table's column, or a file with each example's group.")


def _numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def _open_model(options: dict[str, Any]) -> Any:
    from layerwatch.models.loading import open_model

    defaults = {"model_args": {}, "device": "auto"}
    return open_model(**{name: options[name] or defaults.get(name) for name in MODEL_NAMES})  # type: ignore[arg-type]


@click.command()
@click.argument("reference", type=EXISTING)
@with_options(MODEL)
@_GROUPS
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
        loaded = _open_model(options)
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
@click.argument("window", required=False)
@with_options(MODEL + CHECKING)
@_GROUPS
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--report", type=NEW_FILE, help="Write an HTML page with the suspect inputs.")
def check(
    window: str | None, groups: str | None, as_json: bool, report: Path | None, **options: Any
) -> None:
    """Test WINDOW for a shift. Exits with 0 for none, 1 for a shift and 2 for an error.

    With --history, only what is new since the last check is tested, and the check is recorded.
    Without WINDOW, the settings come from layerwatch.yml.
    """
    with guarded():
        detector = Path(options["detector"] or "detector.lw")
        refuse_overwriting(report, Path(window or ""), detector, options["weights"])
        if options["history"] or window is None:
            if groups:
                raise InputError("--groups is for a single test. A history learns runs by itself.")
            text, code = own.check(window, options, as_json, report)
        else:
            text, code = _check_once(Path(window), detector, groups, options, as_json, report)
    click.echo(text)
    sys.exit(code)


def _check_once(
    window: Path,
    detector: Path,
    groups: str | None,
    options: dict[str, Any],
    as_json: bool,
    report: Path | None,
) -> tuple[str, int]:
    from layerwatch import commands
    from layerwatch.detectors.accuracy.estimate import TOLERANCE

    for name in options.keys() - {*MODEL_NAMES, "detector", "tolerance"}:
        if options[name] is not None:
            raise InputError(f"--{name.replace('_', '-')} needs --history.")
    for path in (one for one in (window, detector) if not one.exists()):
        raise InputError(f"{path} does not exist.")
    tolerance = TOLERANCE if options["tolerance"] is None else options["tolerance"]
    result = commands.check(_open_model(options), window, detector, groups, tolerance)
    if report is not None:
        result.to_html(report)
    return result.to_json() if as_json else repr(result), SHIFT if result.shifted else 0
