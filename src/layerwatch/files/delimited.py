"""Cut CSV into rows of cells, as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from layerwatch.errors import InputError
from layerwatch.files.sheets import SAMPLED_ROWS, Row, named_header, trimmed
from layerwatch.files.text import read_text

_SEPARATORS = "\t;|,"
_LONGEST_CELL = 2**27
_ONE_COLUMN = re.compile(r"\s*[^,;|\t\d\n][^,;|\t\n]*(\n\s*-?\d++(,\d++)?[ ]*+)++\s*")
_WHOLLY_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def read_delimited(path: Path, wanted: Sequence[str]) -> tuple[list[Row], str]:
    """The rows that are not blank, and their separator."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    try:
        separator = max(_SEPARATORS, key=lambda one: _fit(_sample(text, one), wanted, one))
        if _ONE_COLUMN.fullmatch(text):  # Under one name, a comma can only be a decimal one.
            separator = ";"
        elif path.suffix.lower() == ".tsv" and not re.search("[\t;|]", text):
            separator = "\t"
        rows = list(_rows(text, separator, strict=True))
        if '\n""' in text and all(
            len(cells) == 1 for _, cells in rows
        ):  # A lone column's empty cells.
            lines = enumerate(text.split("\n"), 1)
            rows = sorted(rows + [(at, [""]) for at, line in lines if line == '""'])
        return rows, separator
    except csv.Error as error:
        raise InputError(f"Cannot read {path} as CSV: {error}.") from error


def _rows(text: str, separator: str, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_NONE if separator == "\t" and _quotes_are_text(text) else 0,
    )
    return ((reader.line_num, cells) for cells in map(trimmed, reader) if cells)


def _quotes_are_text(text: str) -> bool:
    """Most tab-separated files quote nothing: each line is a whole row, whatever it starts with."""
    lines = [line.split("\t") for line in text.split("\n") if line.strip()]
    cells = (cell.strip() for line in lines for cell in line)
    open_quote = any(one.startswith('"') and not _WHOLLY_QUOTED.fullmatch(one) for one in cells)
    return open_quote and len(set(map(len, lines[1:]))) <= 1


def _sample(text: str, separator: str) -> list[Row]:
    start = text if len(text) <= 2**20 else text[: text.rfind("\n", 0, 2**20) + 1 or 2**20]
    return list(itertools.islice(_rows(start, separator), SAMPLED_ROWS))


def _fit(rows: list[Row], wanted: Sequence[str], separator: str) -> tuple[bool, int, bool]:
    """The right separator shows the wanted header, and cuts the most rows equally."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    even = max(widths.values(), default=0)
    even = even if even > len(rows) / 2 else 0
    return named_header(rows, wanted) is not None, even, not even and separator == ","
