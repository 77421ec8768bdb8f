"""A user's examples of any kind, with what is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from layerwatch.files.digests import fingerprint


class Note(NamedTuple):
    """`time` is in seconds since 1970. An example with a `corruption` is read under that."""

    name: str
    label: Any = None
    time: float = np.nan
    segment: str | None = None
    corruption: str | None = None
    harsh: bool = False


@dataclass(frozen=True)
class OwnExamples:
    """`items` are a table's rows, or a list of texts, arrays, pictures or clips."""

    items: pd.DataFrame | list[Any]
    notes: list[Note]

    @classmethod
    def join(cls, parts: Sequence[OwnExamples]) -> OwnExamples:
        notes, own = [note for part in parts for note in part.notes], [one.items for one in parts]
        if isinstance(own[0], list):
            return cls([item for items in own for item in items], notes)
        return cls(
            pd.concat([items for items in own if len(items)] or own, ignore_index=True), notes
        )

    def __len__(self) -> int:
        return len(self.notes)

    def __getitem__(self, rows: torch.Tensor | slice) -> OwnExamples:
        places = range(len(self))[rows] if isinstance(rows, slice) else rows.tolist()
        notes = [self.notes[at] for at in places]
        if isinstance(self.items, list):
            return OwnExamples([self.items[at] for at in places], notes)
        return OwnExamples(self.items.iloc[places].reset_index(drop=True), notes)

    @property
    def bytes(self) -> int:
        """What its pictures, sounds or arrays take in memory."""
        return (
            sum(_content(one).nbytes for one in self.items) if isinstance(self.items, list) else 0
        )

    def fingerprints(self) -> torch.Tensor:
        if isinstance(self.items, list):
            contents = [_content(one).tobytes() for one in self.items]
        else:
            # Whole numbers and fractions are alike, since files differ in which they give.
            columns = [
                cells.astype(float) if cells.dtype.kind in "biuf" else cells
                for _, cells in self.items.items()
            ]
            rows = zip(*(cells.tolist() for cells in columns), strict=True)
            contents = [
                repr([x.tolist() if isinstance(x, np.ndarray) else x for x in row]).encode()
                for row in rows
            ]
        return torch.tensor([*map(fingerprint, contents)], dtype=torch.long)


def _content(item: Any) -> np.ndarray:
    own = item[0] if isinstance(item, tuple) else item
    return (
        np.frombuffer(own.encode(errors="replace"), np.uint8)
        if isinstance(own, str)
        else np.asarray(own)
    )
