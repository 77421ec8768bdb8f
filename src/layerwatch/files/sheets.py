"""Find the table in the rows of a CSV file or a worksheet: its header, its body and its end."""

import logging
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from layerwatch.errors import FileError, InputError
from layerwatch.files.names import EMPTY_WORDS, column_key

logger = logging.getLogger(__name__)

SAMPLED_ROWS = 200

_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|[-+]?inf", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|итого|всего):?", re.IGNORECASE)
_LARGEST_WORKBOOK = 2**31

Row = tuple[int, list[str]]


def trimmed(row: Iterable[object]) -> list[str]:
    """Without the spaces around each cell, and without empty cells at the end."""
    cells = [str(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def read_workbook(path: Path, wanted: Sequence[str]) -> list[Row]:
    """The rows of its only worksheet with data, or of the only one with the wanted columns."""
    try:
        with zipfile.ZipFile(path) as parts:
            unpacked = sum(part.file_size for part in parts.infolist())
        if unpacked > _LARGEST_WORKBOOK:
            raise ValueError("it is over 2 GB when unpacked")
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    except (ValueError, KeyError, SyntaxError, OSError, zipfile.BadZipFile) as error:
        raise FileError(path, f"cannot be read as a workbook: {error}") from error
    found = {
        name: [(at, cells) for at, cells in enumerate(map(trimmed, sheet.to_numpy()), 1) if cells]
        for name, sheet in sheets.items()
        if sheet.size
    }
    names = [name for name in found if named_header(found[name], wanted) is not None] or [*found]
    if len(names) > 1:
        raise FileError(path, f"has data in the worksheets {names}. Save one of them alone.")
    return found[names[0]] if names else []


def table_in(path: Path, rows: list[Row], wanted: Sequence[str], unit: str) -> pd.DataFrame:
    """Cells as text, indexed by their row's number. Without a header, columns are 1, 2, ..."""
    if not rows:
        raise InputError(f"{path} is empty.")
    start = named_header(rows, wanted)
    named, start = (start is not None), _first_full_row(rows) if start is None else start
    names, body = rows[start][1], rows[start + 1 :]
    if named or _is_header(names, [cells for _, cells in body[:SAMPLED_ROWS]]):
        # Joined files repeat it. Numbers that equal the columns' are data.
        repeats = not all(_NUMBER.fullmatch(name) for name in names if name)
        body = [(line, cells) for line, cells in body if not (repeats and cells == names)]
    else:
        body = rows[start:]
        names = [str(at + 1) for at in range(max(len(cells) for _, cells in body[:SAMPLED_ROWS]))]
    for line, cells in body:
        if len(cells) > len(names):
            raise InputError(
                f"{path}, {unit} {line}: {len(cells)} cells under {len(names)} columns."
            )
    if len(body) > 2 and _is_units(*(cells for _, cells in body[:3])):
        logger.warning("%s, %s %d: skipped the units.", path, unit, body.pop(0)[0])
    while (
        len(names) > 2
        and len(body) > 1
        and len(last := body[-1][1]) == 1
        and not _is_value(last[0])
    ):
        logger.warning("%s, %s %d: skipped a note below the table.", path, unit, body.pop()[0])
    if body and _is_total(body[-1][1], (cells for _, cells in body[:-1])):
        logger.warning("%s, %s %d: skipped the total.", path, unit, body.pop()[0])
    filled = [cells + [""] * (len(names) - len(cells)) for _, cells in body]
    return pd.DataFrame(filled, [line for line, _ in body], names, dtype=object)


def named_header(rows: list[Row], wanted: Sequence[str]) -> int | None:
    keys = {column_key(name) for name in wanted if not name.isdecimal()}
    cells = (set(map(column_key, cells)) for _, cells in rows[:SAMPLED_ROWS])
    return next((at for at, names in enumerate(cells) if keys <= names), None) if keys else None


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in EMPTY_WORDS


def _first_full_row(rows: list[Row]) -> int:
    """Skip a title: leading rows of text that are narrower than the table."""
    usual = Counter(len(cells) for _, cells in rows[:SAMPLED_ROWS]).most_common(1)[0][0]
    return next(
        at
        for at, (_, cells) in enumerate(rows)
        if len(cells) >= usual or all(map(_is_value, cells))
    )


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """Names are unlike the cells below them: text above numbers, or years above other numbers."""
    below = [[cells[at] for cells in body if at < len(cells)] for at in range(len(first))]
    numbers = [at for at, cell in enumerate(first) if _NUMBER.fullmatch(cell)]
    counts_columns = [first[at] for at in numbers] == [str(at) for at in range(len(numbers))]
    years = all(
        _YEAR.fullmatch(first[at]) and not any(map(_YEAR.fullmatch, below[at][:3]))
        for at in numbers
    )
    if not numbers or years or (counts_columns and len(numbers) > 1):  # As pandas writes 0, 1, 2.
        return True
    return any(
        not _is_value(cell) and (column_key(cell) == "id" or all(map(_is_value, column)))
        for cell, column in zip(first, below, strict=True)
    ) or not all(
        _is_value(cell) or cell in column or 2 * len(set(column)) > len(column) > 10
        for cell, column in zip(first, below, strict=True)
    )


def _is_units(first: list[str], *below: list[str]) -> bool:
    """A first row without a number, that has words above the numbers of the next rows."""
    columns = zip(first, *below, strict=False)
    above = [own for own, *others in columns if all(map(_NUMBER.fullmatch, others))]
    if "-" in first and {*first} <= {"", "-"}:
        return True
    return (
        not any(map(_NUMBER.fullmatch, first))
        and sum(not _is_value(x) for x in above) > len(above) / 2
    )


def _is_total(last: list[str], above: Iterable[list[str]]) -> bool:
    """A last row of numbers under a word such as `Total`, which no other row has there."""
    words = [(at, cell) for at, cell in enumerate(last) if not _is_value(cell)]
    if len(words) != 1 or not any(map(_NUMBER.fullmatch, last)):
        return False
    ((at, word),) = words
    return bool(_TOTAL.fullmatch(word)) and not any(word in cells[at : at + 1] for cells in above)
