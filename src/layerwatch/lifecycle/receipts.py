"""Remember which files have been tested, by name and by content, in 48 bytes for each."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from layerwatch.files.digests import fingerprint
from layerwatch.files.locations import Location
from layerwatch.storage.archive import load_archive, save_archive

_HEAD, _MOST_ALIKE = 256, 20
_UNSORTED_SEARCHES = 100  # For more, sorting pays.


@dataclass(frozen=True)
class FirstReceipt:
    """A receipt as format 1 kept it, by the file's name."""

    stamp: str
    size: int
    sha256: str
    examples: int


class Receipt(NamedTuple):
    """Fingerprints of a file, as it was when `size` bytes held so many `examples`."""

    name: int
    stamped_name: int
    head: int
    content: int
    size: int
    examples: int

    @classmethod
    def of(cls, url: str, stamp: object, content: bytes, examples: int) -> Receipt:
        prints = fingerprint(content[:_HEAD]), fingerprint(content)
        return cls(_print(url), _print(f"{url} {stamp}"), *prints, len(content), examples)


def _print(text: str) -> int:
    return fingerprint(text.encode(errors="surrogateescape"))


def _among(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """By hashing the values, which are mostly few. Sorting a million takes far longer."""
    return np.asarray(pd.Index(values).isin(known[pd.Index(known).isin(values)]))


class Receipts:
    """They lie in a few `segments` that never change, each with its number of rows.

    A check writes only its own receipts, and joins segments once they are of a like size.
    """

    def __init__(self, location: Location, segments: Mapping[str, int]) -> None:
        self._location, self.segments = location, dict(segments)
        stored = [load_archive(location / name) for name in segments]
        self._rows = np.concatenate([np.empty((0, len(Receipt._fields)), np.int64), *stored])
        self._orders: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._searches = 0
        self._added: dict[tuple[str, int], list[Receipt]] = defaultdict(list)

    def add(self, receipt: Receipt) -> None:
        for key in "name", "head", "content":
            self._added[key, getattr(receipt, key)].append(receipt)

    def remove(self, receipt: Receipt) -> None:
        """Take back one that was added, since its file could not be tested after all."""
        for key in "name", "head", "content":
            self._added[key, getattr(receipt, key)].remove(receipt)

    def has_names(self, urls: Iterable[str]) -> np.ndarray:
        return _among(np.fromiter(map(_print, urls), np.int64), self._rows[:, 0])

    def has_stamps(self, stamps: Mapping[str, object]) -> np.ndarray:
        prints = (_print(f"{url} {stamp}") for url, stamp in stamps.items())
        return _among(np.fromiter(prints, np.int64), self._rows[:, 1])

    def of_copy(self, content: bytes) -> Receipt | None:
        """That of a file with this very content, under whatever name."""
        return next(iter(self._with("content", fingerprint(content))), None)

    def taken(self, url: str, content: bytes) -> int:
        """How many examples were tested before this file grew, or before it was renamed too."""
        alike = self._with("name", _print(url)) + self._with("head", fingerprint(content[:_HEAD]))
        earlier = sorted({one for one in alike if one.size < len(content)}, key=lambda x: -x.size)
        return next((x.examples for x in earlier if fingerprint(content[: x.size]) == x.content), 0)

    def _with(self, key: str, value: int) -> list[Receipt]:
        column = self._rows[:, Receipt._fields.index(key)]
        self._searches += 1
        if self._searches <= _UNSORTED_SEARCHES:
            places = np.flatnonzero(column == value)
        else:
            if key not in self._orders:
                self._orders[key] = (order := column.argsort(kind="stable")), column[order]
            order, ordered = self._orders[key]
            places = order[slice(*ordered.searchsorted([value, value + 1]))]
        stored = self._rows[places[-_MOST_ALIKE:]].tolist()
        return [*map(Receipt._make, stored), *self._added.get((key, value), [])[-_MOST_ALIKE:]]

    def write(self, new: Iterable[Receipt]) -> tuple[dict[str, int], str]:
        """The segments that hold these too, and the name of the one that was written."""
        rows, segments = np.array(list(new), np.int64), dict(self.segments)
        while segments and next(reversed(segments.values())) <= 2 * len(rows):
            rows = np.concatenate([load_archive(self._location / segments.popitem()[0]), rows])
        save_archive(self._location / (name := f"receipts/{uuid.uuid4().hex}.lw"), rows)
        return segments | {name: len(rows)}, name


def from_first_receipts(folder: Location, receipts: Mapping[str, FirstReceipt]) -> list[Receipt]:
    found = []
    for name, old in receipts.items():
        url, content = str(folder / name), int(old.sha256[:14], 16)
        found.append(
            Receipt(_print(url), _print(f"{url} {old.stamp}"), 0, content, old.size, old.examples)
        )
    return found
