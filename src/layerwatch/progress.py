"""Progress bars for long steps."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on standard error once a loop has run for a few seconds."""
    return tqdm(items, desc=label, total=total, delay=3, mininterval=2, leave=False)
