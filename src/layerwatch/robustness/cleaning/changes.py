"""The list of what cleaning changed, and of what it only suspects."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.errors import unknown

FAULTS = ("missing", "spelling", "duplicate", "outlier", "wrong_label")
DROPPED, REPLACED, SUSPECTED = "dropped", "replaced", "suspected"


class Changes:
    """What cleaning did to a data set. Rows count from 0 in the source.

    Attributes:
        faults: The faults that were to be looked for.
        notes: Sentences on what was left alone as a whole, or could not be checked.
    """

    def __init__(self, size: int, faults: Sequence[str]) -> None:
        for fault in faults:
            if fault not in FAULTS:
                raise unknown("fault", fault, FAULTS)
        self.faults = faults
        self.notes: list[str] = []
        self._unchecked = [fault for fault in FAULTS if fault not in faults]
        self._kept = np.ones(size, bool)
        self._rows: list[tuple[int, str, str, str, Any, Any]] = []

    @property
    def kept(self) -> np.ndarray:
        """The source's rows that remain, in order."""
        return np.flatnonzero(self._kept)

    @property
    def table(self) -> pd.DataFrame:
        """`row, fault, action, column, before, after`.

        The action is `dropped`, `replaced` or `suspected`. A suspected value is left as it was,
        and `after` holds the likelier one if there is any.
        """
        columns = ["row", "fault", "action", "column", "before", "after"]
        return pd.DataFrame(self._rows, columns=columns, dtype=object).astype({"row": int})

    def summary(self, part: str, applied: bool = True) -> dict[str, Any]:
        """One row for the audit: `part, examples, unchecked, repaired, doubtful`.

        If the repairs were not `applied` to the data that is trained on, they count as doubts.
        """
        doubtful = {row for row, _, action, *_ in self._rows if action == SUSPECTED or not applied}
        return {
            "part": part,
            "examples": len(self._kept),
            "unchecked": " ".join(self._unchecked),
            "repaired": len({row for row, *_ in self._rows} - doubtful),
            "doubtful": len(doubtful),
        }

    def skip(self, fault: str, why: str) -> None:
        """Note that a fault could not be looked for."""
        self._unchecked.append(fault)
        self.notes.append(why)

    def drop(self, rows: Iterable[int], fault: str, cause: object, sure: bool = True) -> None:
        """Drop whole rows or, unless `sure`, only suspect them."""
        for row in rows:
            if self._kept[row]:
                self._kept[row] = not sure
                self._rows.append(
                    (int(row), fault, DROPPED if sure else SUSPECTED, "", cause, None)
                )

    def replace(
        self, row: int, fault: str, column: object, before: Any, after: Any, sure: bool = True
    ) -> None:
        """Record a new value for one cell or, unless `sure`, only a suspicion of it."""
        action = REPLACED if sure else SUSPECTED
        self._rows.append((int(row), fault, action, str(column), before, after))


# The audit's row for a network that was trained elsewhere.
UNSEEN_TRAINING_DATA = Changes(0, ()).summary("the data that the network was first trained on")


def far_out(values: np.ndarray, reach: float) -> np.ndarray:
    """Beyond the quartiles by `reach` times their distance. If that is 0, nothing is."""
    low, high = np.nanquantile(values, [0.25, 0.75]) if len(values) else (0, 0)
    beyond = (values < low - reach * (high - low)) | (values > high + reach * (high - low))
    return np.asarray(beyond & (high > low))
