"""Find the files that may be new, without looking at every old one each time."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from layerwatch.files.locations import Location, Stamp
from layerwatch.lifecycle.receipts import Receipts

_THOROUGH_EVERY = 24 * 3600
_WATCHED = 1000
# A folder that changed so lately may change again within one tick of its clock.
_TICK = 3


@dataclass
class Scan:
    """What the last scan of `folder` saw. Losing it costs time, and changes no result.

    `folders` has each subfolder's time and its own subfolders. The `watched` files are the latest,
    which may still grow. Every file was last looked at at the time `thorough`.
    """

    folder: str = ""
    folders: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    watched: list[str] = field(default_factory=list)
    thorough: float = 0.0

    def changed(
        self, folder: Location, takes: Callable[[str], bool], receipts: Receipts, waiting: list[str]
    ) -> dict[str, Stamp]:
        """The files that no receipt covers as they are. Links are followed."""
        if self.folder != folder.url or not 0 <= time.time() - self.thorough < _THOROUGH_EVERY:
            self.folder, self.folders, self.thorough = folder.url, {}, time.time()
        root = folder.url.rstrip("/")
        if folder.is_remote:
            stamps = {name: stamp for name, stamp in folder.files().items() if takes(name)}
        else:
            thorough, names = not self.folders, list(self._names(root))
            if not thorough:
                names = list(compress(names, ~receipts.has_names(f"{root}/{x}" for x in names)))
            stamps = local_stamps(root, [*filter(takes, [*names, *self.watched, *waiting])])
        known = receipts.has_stamps({f"{root}/{name}": stamp for name, stamp in stamps.items()})
        return dict(compress(stamps.items(), ~known))

    def watch(self, names: list[str]) -> None:
        latest = dict.fromkeys([*names[::-1][:_WATCHED], *self.watched[::-1]])
        self.watched = list(latest)[:_WATCHED][::-1]

    def _names(self, root: str) -> Iterator[str]:
        """The files of each folder whose listing has changed."""
        before, self.folders, stack, visited = self.folders, {}, [""], set()
        while stack:
            with suppress(FileNotFoundError):
                facts = Path(root, prefix := stack.pop()).stat()
                if (identity := (facts.st_dev, facts.st_ino)) in visited:
                    continue
                visited.add(identity)
                changed, inner = before.get(prefix, (None, []))
                if changed != facts.st_mtime_ns:
                    inner = []
                    with os.scandir(f"{root}/{prefix}") as entries:
                        for entry in (one for one in entries if one.name[0] != "."):
                            if entry.is_dir():
                                inner.append(f"{prefix}{entry.name}/")
                            else:
                                yield prefix + entry.name
                settled = abs(time.time() - facts.st_mtime) > _TICK
                self.folders[prefix] = facts.st_mtime_ns if settled else 0, inner
                stack += sorted(inner, reverse=True)


def local_stamps(root: str, names: list[str]) -> dict[str, Stamp]:
    """Without the files that have gone."""
    stamps = {}
    for name in names:
        with suppress(FileNotFoundError):
            facts = os.stat(f"{root}/{name}")  # noqa: PTH116 - A Path would cost thrice as much.
            stamps[name] = Stamp(facts.st_size, facts.st_mtime)
    return stamps


def all_files(folder: Location, takes: Callable[[str], bool] = bool) -> dict[str, Stamp]:
    return Scan().changed(folder, takes, Receipts(folder, {}), [])
