"""Progress bars for long steps."""

from collections.abc import Iterable
from typing import TypeVar, cast

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str) -> Iterable[T]:
    """Show a bar on standard error once a loop has run for a few seconds."""
    return cast(Iterable[T], tqdm(items, desc=label, delay=3, mininterval=2, leave=False))
