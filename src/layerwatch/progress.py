"""Progress bars for long steps."""

from collections.abc import Iterable
from typing import cast

from tqdm import tqdm


def progress[T](items: Iterable[T], label: str) -> Iterable[T]:
    """Show a bar in a terminal once a loop has run for a few seconds."""
    return cast(
        Iterable[T], tqdm(items, desc=label, disable=None, delay=3, mininterval=2, leave=False)
    )
