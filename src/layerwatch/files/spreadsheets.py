"""Write CSV in which text stays text when a spreadsheet opens it."""

import io
import re

import pandas as pd

_FORMULA = re.compile(r"'*[-=+@\t\r]")


def to_csv(table: pd.DataFrame) -> str:
    """Text that could pass for a formula gets a leading apostrophe."""
    return str(table.map(_quote).rename(columns=_quote).to_csv(index=False))


def from_csv(text: str) -> pd.DataFrame:
    """Undo `to_csv`."""
    table = pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])
    return table.map(_unquote).rename(columns=_unquote)


def _quote(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unquote(cell: object) -> object:
    quoted = isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell)
    return str(cell)[1:] if quoted else cell
