"""Missing and misspelt labels."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.robustness.cleaning.changes import Changes

_RARER = 5
_SIMILAR = 0.8
_MOST_COMPARED = 200


def tidy_labels(given: Sequence[Any], changes: Changes, column: object = "label") -> np.ndarray:
    """Drop rows without a label, and unify labels that differ only in how they were typed.

    A label that is merely like another may be a class of its own, so it is only suspected.
    """
    labels = np.array(given, object)
    blank = pd.isna(labels) | np.array([not str(label).strip() for label in labels], bool)
    changes.drop(np.flatnonzero(blank), "missing", "no label")
    if "spelling" not in changes.faults:
        return labels
    usual = _usual_forms(Counter(labels[changes.kept]))
    alike = _near_spellings(Counter(usual[label] for label in labels[changes.kept]))
    for row in changes.kept:
        if (better := usual[labels[row]]) != labels[row]:
            changes.replace(row, "spelling", column, labels[row], better)
            labels[row] = better
        if better in alike:
            changes.replace(row, "spelling", column, better, alike[better], sure=False)
    return labels


def _spaced(label: object) -> str:
    """A hyphen joins words, but is a sign in "A-" and "-1"."""
    joined = re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|\s+", " ", str(label).strip())
    return re.sub(r"^(-?\d+)\.0*$", r"\1", joined)


def _is_plainly_cased(label: str) -> bool:
    """Case is meant in "a" and "A", in "mW" and in "AaBb", but not in "Cat" or "CAT"."""
    has_word = re.search(r"[^\W\d_]{3}", label) is not None
    return has_word and label in (label.lower(), label.upper(), label.title(), label.capitalize())


def _usual_forms(counts: Counter[Any]) -> dict[Any, Any]:
    forms = {label: _spaced(label) for label, _ in counts.most_common()}
    plain = {form for form in forms.values() if _is_plainly_cased(form)}
    # If "yes" comes as "YES" too, then case means nothing in "NO" either.
    careless = len({form.casefold() for form in plain}) < len(plain)
    commonest: dict[str, Any] = {}
    return {
        label: commonest.setdefault(form.casefold() if careless else form, label)
        for label, form in forms.items()
    }


def _near_spellings(counts: Counter[Any]) -> dict[Any, Any]:
    """A typo is far rarer than its word, and has the same digits."""
    common = {
        _spaced(label).casefold(): label for label, _ in counts.most_common(_MOST_COMPARED)[::-1]
    }
    alike = {}
    for label, count in counts.items():
        key = _spaced(label).casefold()
        candidates = [
            other
            for other, usual in common.items()
            if counts[usual] >= _RARER * count
            and re.findall(r"\d+", other) == re.findall(r"\d+", key)
            # A prefix makes another word, as in "abnormal" and "unsafe".
            and (key == other or not (key.endswith(other) or other.endswith(key)))
        ]
        if nearest := difflib.get_close_matches(key, candidates, 1, _SIMILAR):
            alike[label] = common[nearest[0]]
    return alike
