"""Measure how a text is written: its length, its script, its characters and its words."""

import re
import unicodedata
from collections import Counter
from functools import cache

from layerwatch.inputs.layout import CATEGORY, Column

_SCRIPTS = (
    *("other", "no letters", "Latin", "Cyrillic", "Greek", "Arabic", "Hebrew", "Chinese"),
    *("Japanese", "Hangul", "Devanagari", "Bengali", "Tamil", "Thai", "Armenian", "Georgian"),
)
_ALSO = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese"}
READ_CHARACTERS, _READ_WORDS = 2000, 150
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_\u3040-\u30ff\u3400-\u9fff]{1,30}")

WRITING = [
    Column("length (characters)"),
    Column("script", CATEGORY, labels={str(at): name for at, name in enumerate(_SCRIPTS)}),
    Column("capital letters (%)"),
    Column("digits (%)"),
    Column("punctuation (%)"),
    Column("emoji and symbols (%)"),
]


def writing_of(text: str) -> list[float]:
    """The values of `WRITING`. The script is that of most of its letters."""
    scripts, classes = [0.0, 0.5, *[0] * len(_SCRIPTS)], [0] * 5
    for character, count in Counter(start := text[:READ_CHARACTERS]).items():
        script, group = _classify(character)
        scripts[script] += count
        classes[group] += count
    script = max(range(len(_SCRIPTS)), key=scripts.__getitem__)
    return [len(text), script, *(100 * count / max(1, len(start)) for count in classes[:4])]


@cache
def _classify(character: str) -> tuple[int, int]:
    """Places among the scripts, where -1 is for no letter, and among the shares of `WRITING`."""
    category, name = unicodedata.category(character), unicodedata.name(character, "").split(" ")[0]
    script = _ALSO.get(name, name.title())
    place = -1 if category[0] != "L" else _SCRIPTS.index(script if script in _SCRIPTS else "other")
    return place, 0 if category == "Lu" else {"N": 1, "P": 2, "S": 3}.get(category[0], 4)


def words_of(text: str) -> set[str]:
    """The distinct words at its start, in lower case."""
    return set(_WORD.findall(text[:READ_CHARACTERS].lower())[:_READ_WORDS])
