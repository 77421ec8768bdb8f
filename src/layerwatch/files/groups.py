"""Read the group of each example from a file."""

import re
from collections.abc import Sequence
from pathlib import Path

from layerwatch.errors import FileError
from layerwatch.files.text import read_lines

_NAMES_FILE = re.compile(r"[^,;\t]+\.[A-Za-z]\w{1,3}[,;\t]")


def listed_groups(path: Path, examples: Sequence[str] | None) -> list[str]:
    """One group a line, in the examples' order; or lines that each name a file and its group."""
    lines = list(read_lines(path).values())
    known, by_file = set(examples or ()), {}
    for line in lines:
        cells = [cell.strip(' "') for cell in re.split("[,;\t]", line.replace("\\", "/"))]
        if len(cells) == 2 and not known.isdisjoint(cells):
            file, group = cells if cells[0] in known else cells[::-1]
            by_file[file] = group
    if by_file and (missing := known - by_file.keys()):
        raise FileError(path, f"gives no group for {min(missing)}.")
    if not by_file and lines[1:] and all(map(_NAMES_FILE.match, lines[1:])):
        raise FileError(path, f"names files, as in {lines[-1]!r}, but none of the examples.")
    return [by_file[name] for name in examples or ()] if by_file else lines
