"""Read columns of written numbers, with a point or a comma as their decimal mark."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pandas as pd

from layerwatch.files.names import EMPTY_WORDS

# The second mark of each pair, if there is one, parts thousands.
_WRITTEN = {
    mark: rf"[-+]?(\d+|[1-9]\d{{0,2}}([{other} ]\d{{3}})+)?([{mark}]\d*)?([eE][-+]?\d+)?|[-+]?inf"
    for mark, other in (".,", ",.")
}
# Reading these as numbers would change them: a code with leading zeros, or a very long id.
_CODE = r"0\d+|\d{16,}"

Refuse = Callable[[pd.Series, pd.Series, str], NoReturn]


def with_numbers(cells: pd.DataFrame, separator: str, refuse: Refuse) -> pd.DataFrame:
    """The same table, in which each column that holds only numbers has become numbers."""
    columns = [_tidied(cells.iloc[:, at]) for at in range(cells.shape[1])]
    marks = [_possible_marks(column.dropna()) for column in columns]
    settled = {one for one in marks if len(one) == 1}
    typed = cells.copy()
    for at, (column, possible) in enumerate(zip(columns, marks, strict=True)):
        if not possible:
            continue
        mark = possible if len(possible) == 1 else _likelier_mark(column, settled, separator)
        if mark is None:
            cause = "may have a decimal or a thousands mark; write numbers without thousands marks"
            refuse(cells.iloc[:, at], column.str.contains("[.,]", na=False), cause)
        plain = column.str.replace(",.".replace(mark, ""), "").str.replace(" ", "")
        typed.isetitem(at, pd.to_numeric(plain.str.replace(",", ".").astype(object)).to_numpy())
    return typed


def _tidied(column: pd.Series) -> pd.Series:
    text = column.astype("string").str.normalize("NFKC").str.lower().str.replace("−", "-")
    return text.mask(text.isin(EMPTY_WORDS)).replace({"true": "1", "false": "0"})


def _possible_marks(filled: pd.Series) -> str:
    """The decimal marks under which every cell is a number."""
    if filled.empty or not filled.str.contains(r"\d|inf").all():
        return ""
    if filled.str.fullmatch(_CODE).any() and filled.str.isdecimal().all():
        return ""
    return "".join(mark for mark in _WRITTEN if filled.str.fullmatch(_WRITTEN[mark]).all())


def _likelier_mark(column: pd.Series, settled: set[str], separator: str) -> str | None:
    """For whole numbers, or values such as 1.234 and 1,234. None if nothing tells."""
    filled = column.dropna()
    marked = filled.str.contains("[.,]").to_numpy(bool)
    if not marked.any():
        return "."
    if len(settled) == 1:
        return next(iter(settled))
    # No program writes 52.000 as a decimal beside 987, and a semicolon suggests decimal commas.
    uneven = not marked.all() and np.any(filled[marked].str.endswith("0"))
    return None if uneven or separator == ";" or filled.str.contains(",").any() else "."
