"""The list of changes that cleaning makes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.errors import unknown

FAULTS = ("missing", "spelling", "duplicate", "outlier", "wrong_label")


class Changes:
    """Rows count from 0 in the source. `faults` are those to look for."""

    def __init__(self, size: int, faults: Sequence[str]) -> None:
        for fault in faults:
            if fault not in FAULTS:
                raise unknown("fault", fault, FAULTS)
        self.faults = faults
        self.notes: list[str] = []
        self._kept = np.ones(size, bool)
        self._rows: list[tuple[int, str, str, str, Any, Any]] = []

    @property
    def kept(self) -> np.ndarray:
        """The source's rows that remain, in order."""
        return np.flatnonzero(self._kept)

    def drop(self, rows: Iterable[int], fault: str, cause: object) -> None:
        for row in rows:
            if self._kept[row]:
                self._kept[row] = False
                self._rows.append((int(row), fault, "dropped", "", cause, None))

    def replace(self, row: int, fault: str, column: object, before: Any, after: Any) -> None:
        self._rows.append((int(row), fault, "replaced", str(column), before, after))

    def drop_duplicates(self, keys: Sequence[Any], held_out: Iterable[Any] = ()) -> None:
        """Keep the first of equal rows, and none that a held-out split has too."""
        first: dict[Any, str] = dict.fromkeys(held_out, "a held-out example")
        for row in self.kept.tolist() if "duplicate" in self.faults else ():
            if keys[row] in first:
                self.drop([row], "duplicate", f"equal to {first[keys[row]]}")
            first.setdefault(keys[row], f"row {row}")

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            self._rows, columns=["row", "fault", "action", "column", "before", "after"]
        )


def far_out(values: np.ndarray, reach: float) -> np.ndarray:
    """Beyond the quartiles by `reach` times their distance. If that is 0, nothing is."""
    low, high = np.nanquantile(values, [0.25, 0.75]) if len(values) else (0, 0)
    beyond = (values < low - reach * (high - low)) | (values > high + reach * (high - low))
    return np.asarray(beyond & (high > low))
