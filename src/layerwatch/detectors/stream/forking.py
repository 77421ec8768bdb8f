"""Keep monitors working in the workers that a server forks, and close them when a process ends."""

import atexit
import ctypes
import os
from typing import Protocol
from weakref import WeakSet

_PAUSE_HARD = 2


class Forkable(Protocol):
    def close(self) -> None: ...

    def _hold(self) -> None: ...

    def _release(self, in_child: bool) -> None: ...


OPEN: WeakSet[Forkable] = WeakSet()
_held: list[Forkable] = []


def _before() -> None:
    _held[:] = OPEN
    for monitor in _held:
        monitor._hold()
    # A child would wait for ever on OpenMP's threads, which a fork does not copy.
    if _held and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        pause(_PAUSE_HARD)


def _after(in_child: bool) -> None:
    while _held:
        _held.pop()._release(in_child)


@atexit.register
def _close_all() -> None:
    """A thread that is still judging when Python ends would abort the process."""
    for monitor in list(OPEN):
        monitor.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True)
    )
