"""Work that may be spread over several machines. It runs here unless a flow says otherwise."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from layerwatch.activations.network import Network

# Gives the work's results in the items' order. The work runs the network, undisturbed.
Spreader = Callable[[Callable[[Any], Any], Iterable[Any], Network], Iterable[Any]]

SPREADER: ContextVar[Spreader | None] = ContextVar("spreader", default=None)


def fan_out[T, R](work: Callable[[T], R], items: Iterable[T], network: Network) -> Iterator[R]:
    """`work` must be fit to pickle, and its result must depend on its item alone."""
    spread = SPREADER.get()
    return map(work, items) if spread is None else iter(spread(work, items, network))
