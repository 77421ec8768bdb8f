"""The words by which tables name their columns and their empty cells."""

import re

LABEL_COLUMNS = ("label", "labels", "target")
EMPTY_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "?", "-"})
EMPTY_WORDS |= {
    "#div/0!",
    "#value!",
    "#ref!",
    "#num!",
    "#name?",
}  # A spreadsheet's failed formulas.


def column_key(name: object) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def is_saved_index(name: object) -> bool:
    """pandas leaves its index unnamed, and calls it `Unnamed: 0` once it has read that back."""
    return bool(re.fullmatch(r"(unnamed:[\d.]+)?", column_key(name)))
