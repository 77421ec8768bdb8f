"""How every command fails."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import click

from layerwatch.errors import InputError

SHIFT, ERROR = 1, 2

EXISTING = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


@contextlib.contextmanager
def guarded(quiet: bool = True) -> Iterator[None]:
    """No failure may exit with 1. With `quiet`, what a model prints cannot reach the JSON."""
    if not sys.stderr.isatty():  # The bars of other libraries would end up in a log.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        with contextlib.redirect_stdout(sys.stderr if quiet else sys.stdout):
            yield
    except BaseException as error:
        # Kedro wraps what a data set raises.
        known = [one for one in (error, error.__cause__) if isinstance(one, InputError | OSError)]
        if known:
            click.echo(f"Error: {known[0]}", err=True)
        else:
            traceback.print_exc()
        sys.exit(ERROR)


def refuse_overwriting(output: Path | None, *inputs: Path | None) -> None:
    if output and output.exists() and any(path and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of the inputs; choose another file to write.")
