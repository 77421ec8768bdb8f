"""Read CSV as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from layerwatch.errors import InputError
from layerwatch.files.text import read_text

_SEPARATORS = "\t;|,"
_SAMPLED_ROWS = 200
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|[-+]?inf|nan", re.IGNORECASE)

Row = tuple[int, list[str]]


def column_key(name: object) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def read_delimited(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """Cells as text, indexed by line number. Without a header, columns are named 1, 2, ..."""
    text = read_text(path)
    try:
        separator = max(_SEPARATORS, key=lambda one: _fit(_sample(text, one), wanted, one))
        rows = list(_rows(text, separator, strict=True))
    except csv.Error as error:
        raise InputError(f"Cannot read {path} as CSV: {error}.") from error
    if not rows:
        raise InputError(f"{path} is empty.")
    start = _named_header(rows[:_SAMPLED_ROWS], wanted)
    if start is None:
        start = _first_full_row(rows[:_SAMPLED_ROWS])
    first = rows[start][1]
    has_header = not all(_NUMBER.fullmatch(cell) for cell in first if cell)
    counts_columns = len(first) > 1 and [c for c in first if c] == [
        str(i) for i in range(sum(map(bool, first)))
    ]
    if has_header or counts_columns:  # pandas writes 0, 1, 2 above unnamed columns.
        names, body = first, rows[start + 1 :]
    else:
        names, body = (
            [str(index + 1) if cell else "" for index, cell in enumerate(first)],
            rows[start:],
        )
    for line, cells in body:
        if len(cells) > len(names):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under {len(names)} columns.")
    if has_header:  # Joined files repeat it. Numbers that equal the columns' are data.
        body = [(line, cells) for line, cells in body if cells != names]
    filled = [cells + [""] * (len(names) - len(cells)) for _, cells in body]
    return pd.DataFrame(filled, [line for line, _ in body], names, dtype=object)


def _rows(text: str, separator: str, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _sample(text: str, separator: str) -> list[Row]:
    return list(itertools.islice(_rows(text[: 2**20], separator), _SAMPLED_ROWS))


def _fit(rows: list[Row], wanted: Sequence[str], separator: str) -> tuple[bool, int, bool]:
    """The right separator shows the wanted header, and cuts the most rows equally."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    even = max(widths.values(), default=0)
    even = even if even > len(rows) / 2 else 0
    return _named_header(rows, wanted) is not None, even, not even and separator == ","


def _named_header(rows: list[Row], wanted: Sequence[str]) -> int | None:
    keys = {column_key(name) for name in wanted if not name.isdecimal()}
    matches = (i for i, (_, cells) in enumerate(rows) if keys <= set(map(column_key, cells)))
    return next(matches, None) if keys else None


def _first_full_row(rows: list[Row]) -> int:
    """Skip a title: leading rows of text that are narrower than the table."""
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    return next(
        index
        for index, (_, cells) in enumerate(rows)
        if len(cells) >= usual or all(_NUMBER.fullmatch(cell) for cell in cells)
    )
