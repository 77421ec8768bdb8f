"""Clean parallel text."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from layerwatch.files.text_sets import TextSet
from layerwatch.robustness.cleaning.changes import FAULTS, Changes, far_out

_REACH = 4
_FEWEST_COPIED_WORDS = 4


def clean_parallel(
    lines: TextSet, held_out: TextSet | None = None, faults: Sequence[str] = FAULTS
) -> tuple[TextSet, Changes]:
    """A translation is its sentence's label. It is wrong if it only copies the sentence, and an
    outlier if its length is far out of proportion, as happens when lines slip.
    """
    changes = Changes(len(lines), faults)
    sources, targets = ([_tidy(line) for line in side] for side in (lines.sources, lines.targets))
    pairs = list(zip(sources, targets, strict=True))
    if "missing" in faults:
        changes.drop(
            [row for row, pair in enumerate(pairs) if not all(pair)], "missing", "an empty side"
        )
    if "spelling" in faults:
        for side, given, tidy in (
            ("source", lines.sources, sources),
            ("target", lines.targets, targets),
        ):
            for row in (row for row in changes.kept if given[row] != tidy[row]):
                changes.replace(row, "spelling", side, given[row], tidy[row])
        lines = TextSet(sources, targets)
    changes.drop_duplicates(sources, map(_tidy, held_out.sources) if held_out else ())
    if "wrong_label" in faults:
        copies = [
            row
            for row, (source, target) in enumerate(pairs)
            if source == target and len(source.split()) >= _FEWEST_COPIED_WORDS
        ]
        changes.drop(copies, "wrong_label", "not translated")
    if "outlier" in faults:
        # The constant keeps short lines from having wild ratios.
        ratios = np.log(
            [(len(targets[row]) + 20) / (len(sources[row]) + 20) for row in changes.kept]
        )
        changes.drop(changes.kept[far_out(ratios, _REACH)], "outlier", "lengths out of proportion")
    return TextSet(
        *([side[row] for row in changes.kept] for side in (lines.sources, lines.targets))
    ), changes


def _tidy(line: str) -> str:
    """One way to write each letter, and single spaces."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", line)).strip()
