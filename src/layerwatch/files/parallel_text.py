"""The pairs that a translator is trained on, less those that anything is measured on."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from layerwatch.errors import FileError, InputError, require
from layerwatch.files.downloads import data_folder
from layerwatch.files.text import read_text
from layerwatch.files.text_sets import SOURCE_LANGUAGE, TextSet, from_sacrebleu, read_parallel

logger = logging.getLogger(__name__)

PUBLIC = "parallel"


def load_pairs(sources: Sequence[str], language: str) -> TextSet:
    """From `parallel`, which is public text, and from files."""
    return TextSet.join(
        _public(language) if source == PUBLIC else read_pairs(Path(source), language)
        for source in sources
    )


def read_pairs(path: Path, language: str) -> TextSet:
    """A file of lines with its translation beside it, or a .tsv with a column for each language."""
    if not path.is_file():
        raise InputError(f"The parallel text {str(path)!r} is neither a file nor {PUBLIC!r}.")
    read = read_columns if path.suffix.lower() == ".tsv" else read_parallel
    if not len(pairs := read(path, language).translated()):
        raise FileError(path, f"has no translations into {language!r}, in it or beside it.")
    return pairs


def read_columns(path: Path, language: str) -> TextSet:
    """One pair a line, under a header that names the languages."""
    lines = (line.split("\t") for line in read_text(path).split("\n"))
    rows = ((at, [cell.strip() for cell in row]) for at, row in enumerate(lines, 1))
    first = next((row for _, row in rows if SOURCE_LANGUAGE in map(_column_name, row)), None)
    if first is None:
        raise FileError(path, f"has no header with the column {SOURCE_LANGUAGE}, parted by tabs.")
    header, all_quoted = [*map(_column_name, first)], first[0].startswith('"')
    places = [header.index(side) for side in (SOURCE_LANGUAGE, language) if side in header]
    pairs = []
    for number, row in (one for one in rows if any(one[1])):
        if len(row) <= max(places) or any(row[len(header) :]):
            cause = f"has {len(row)} cells in line {number}, and {len(header)} in its header."
            raise FileError(path, f"{cause} A text may hold no tab and no line break.")
        pairs.append([*(_unquoted(row[at], all_quoted) for at in places), ""])
    return TextSet.of(path, [pair[0] for pair in pairs], [pair[1] for pair in pairs])


def _column_name(cell: str) -> str:
    return cell.strip('"').lower()


def _unquoted(cell: str, all_quoted: bool) -> str:
    """Sentences have quotation marks of their own. Only a spreadsheet doubles them."""
    if (all_quoted or '""' in cell) and re.fullmatch(r'"(?:[^"]|"")*"', cell):
        return cell[1:-1].replace('""', '"')
    return cell


def _public(language: str) -> TextSet:
    if folder := data_folder(f"{SOURCE_LANGUAGE}_{language}"):
        return TextSet.join(read_pairs(path, language) for path in sorted(folder.glob("*.tsv")))
    datasets: Any = require("sacrebleu.dataset", "translation").DATASETS
    return TextSet.join(
        from_sacrebleu(name, pair)
        for name in sorted(datasets)
        for pair in (f"{SOURCE_LANGUAGE}-{language}", f"{language}-{SOURCE_LANGUAGE}")
        if re.fullmatch(r"wmt\d\d", name) and pair in datasets[name].langpairs
    ).translated()


def unseen_in(pairs: TextSet, used: Iterable[TextSet]) -> TextSet:
    """The distinct pairs of which neither side is in `used`, whatever its case and punctuation."""
    taken = {_gist(line) for lines in used for line in (*lines.sources, *lines.targets) if line}
    kept: dict[tuple[str, str], int] = {}
    for row, pair in enumerate(zip(pairs.sources, pairs.targets, strict=True)):
        if taken.isdisjoint(map(_gist, pair)):
            kept.setdefault(pair, row)
    if len(pairs):
        logger.info("%d of %d pairs are left for training.", len(kept), len(pairs))
    return pairs[torch.tensor(list(kept.values()))]


def _gist(line: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", line).casefold())
