"""Clean parallel text."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import stats

from layerwatch.files.text_sets import TextSet
from layerwatch.robustness.cleaning.changes import FAULTS, Changes, far_out
from layerwatch.robustness.cleaning.duplicates import EXPLAINED_BY_CHANCE, drop_copies

_REACH = 4
_WILDEST_RATIO = 4
_FEWEST_WORDS = 4
_ONE_SIDED = 5

Pair = tuple[str, str]


def clean_parallel(
    lines: TextSet, held_out: TextSet | None = None, faults: Sequence[str] = FAULTS
) -> tuple[TextSet, Changes]:
    """Repair what sentence pairs themselves show to be wrong, and list what is only suspect.

    A translation is its sentence's label. It is wrong if it only copies the sentence, and an
    outlier if its length is far out of proportion, as happens when lines slip.

    Args:
        lines: Sentences with their translations. They are not altered.
        held_out: Another split, whose sentences must not be in this one.
        faults: Any of `missing`, `spelling`, `duplicate`, `outlier` and `wrong_label`.

    Returns:
        A cleaned copy, and the changes and suspicions.
    """
    changes = Changes(len(lines), faults)
    sources, targets = ([_tidy(line) for line in side] for side in (lines.sources, lines.targets))
    pairs = list(zip(sources, targets, strict=True))
    if "missing" in faults:
        empty = [row for row, pair in enumerate(pairs) if not all(pair)]
        changes.drop(empty, "missing", "an empty side")
    if "spelling" in faults:
        for side, given, tidy in (
            ("source", lines.sources, sources),
            ("target", lines.targets, targets),
        ):
            for row in (row for row in changes.kept if given[row] != tidy[row]):
                changes.replace(row, "spelling", side, given[row], tidy[row])
        lines = TextSet(sources, targets)
    if "duplicate" in faults:
        elsewhere = set(map(_tidy, held_out.sources if held_out else ()))
        leaked = np.array([source in elsewhere for source in sources], bool)
        keys = [
            pair[0] if is_leaked else pair for pair, is_leaked in zip(pairs, leaked, strict=True)
        ]
        drop_copies(keys, None, leaked | _distinctive(pairs), elsewhere, changes)
    if "wrong_label" in faults:
        _drop_untranslated(pairs, changes)
    if "outlier" in faults and len(rows := changes.kept):
        # The constant keeps short lines from having wild ratios.
        ratios = np.log([(len(targets[row]) + 20) / (len(sources[row]) + 20) for row in rows])
        wild = np.abs(ratios - np.median(ratios)) > math.log(_WILDEST_RATIO)
        for at in np.flatnonzero(far_out(ratios, _REACH)):
            changes.drop([rows[at]], "outlier", "lengths out of proportion", bool(wild[at]))
    kept = ([side[row] for row in changes.kept] for side in (lines.sources, lines.targets))
    return TextSet(*kept), changes


def _tidy(line: str) -> str:
    """One way to write each letter, and single spaces. A no-break space is meant."""
    return re.sub(r"[ \t]+", " ", unicodedata.normalize("NFC", line)).strip()


def _distinctive(pairs: list[Pair]) -> np.ndarray:
    """Where sentences recur by nature, short ones recur most, and some get other translations."""
    counts = Counter(pairs)
    repeated = np.array([count > 1 for count in counts.values()], bool)
    if not repeated.any():
        return np.zeros(len(pairs), bool)
    ranks = stats.rankdata([len(source) for source, _ in counts]) / (len(counts) + 1)
    shorter = (0.5 - ranks[repeated].mean()) * math.sqrt(12 * repeated.sum()) > 2
    retranslated = len(counts) - len({source for source, _ in counts})
    natural = shorter or retranslated > max(1, EXPLAINED_BY_CHANCE * repeated.sum())
    return np.array([not natural and len(one.split()) >= _FEWEST_WORDS for one, _ in pairs], bool)


def _drop_untranslated(pairs: list[Pair], changes: Changes) -> None:
    """Names, code and quotations stay as they are in a translation, but common words do not."""
    translated = [pair for pair in pairs if pair[0] != pair[1]]
    in_sources, in_targets = (
        Counter(word for pair in translated for word in _words(pair[side])) for side in (0, 1)
    )
    for row, (source, target) in enumerate(pairs):
        if source == target and len(words := _words(source)) >= _FEWEST_WORDS:
            own = sum(in_sources[word] > _ONE_SIDED * in_targets[word] for word in words)
            changes.drop([row], "wrong_label", "not translated", own > len(words) / 2)


def _words(line: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", line.casefold())
