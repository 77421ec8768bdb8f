"""Tell from a reference what each column of a table is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from layerwatch.errors import InputError
from layerwatch.files.names import LABEL_COLUMNS, column_key, is_saved_index
from layerwatch.inputs.cells import (
    COMPACT,
    ISO,
    Frame,
    categories,
    days,
    is_empty,
    numbers,
    vectors,
)
from layerwatch.inputs.layout import (
    CATEGORY,
    DATE,
    MOST_LABELS,
    NARROWEST_EMBEDDING,
    NUMBER,
    TEXT,
    VECTOR,
    Column,
    Layout,
    category_code,
)

# Why a column is left out.
ID, TIMESTAMP, FREE_TEXT, LABELS = "an id", "a timestamp", "text", "labels"
UNCHOSEN, BESIDE = "not chosen", "beside an embedding"

_SAMPLED, _MOST_ROWS, _MANY = 2000, 50_000, 50
_DAYS: tuple[str, ...] = ("%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d-%m-%Y")
_DAYS += ("%d.%m.%y", "%m/%d/%y", "%d/%m/%y", "%d-%b-%Y", "%d-%b-%y")
_DAYS += ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_FORMATS = (ISO, *(day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S")))
_ID_WORDS = {"id", "uuid", "guid", "index", "idx", "key", "identifier"}
_TIME_WORDS = {"timestamp", "datetime", "time", "ts", "epoch", "date", "at", "ds", "dt"}
_PERIOD_WORDS = {"year", "quarter", "month", "week", "day", "hour", "period", "batch"}
_EVENT_WORDS = {"order", "transaction", "event", "created", "updated", "logged", "request"}
_EVENT_WORDS |= {"sale", "purchase", "invoice", "visit", "recorded", "received", "prediction"}
_CHANCE = re.compile(r"(y|pred|predicted|prediction|model)*(prob|proba|probability|probabilities)")
_ANSWER = re.compile(r"(y|model)?(pred|predicted|prediction)(class|label)?")
_NUMBERED = re.compile(r"((?<!pa)(?<!b)id|no|nr|num|number|#)$")
_ENTRY = re.compile(r"(|[edvz]|dim|vec(tor)?|.*emb(edding)?s?)[\W_]*", re.IGNORECASE)
_WIDEST_TABLE = 256
_MISCALIBRATION = 0.05


def infer_layout(
    frame: Frame, chosen: Sequence[str] | None = None, predictions: Sequence[str] | None = None
) -> Layout:
    """The `chosen` columns, or all that describe an example and do not merely count or date it."""
    wanted = [str(frame[name].name) for name in (*(chosen or ()), *(predictions or ()))]
    names = [name for name in frame.names if name in wanted or not is_saved_index(name)]
    columns = {name: infer_column(name, frame[name]) for name in names}
    reasons = {
        name: _reason(one, frame[name].iloc[:: 1 + len(frame) // _MOST_ROWS], len(frame))
        for name, one in columns.items()
    }
    outputs = wanted[len(chosen or ()) :] if predictions is not None else _logged(frame, columns)
    if len(outputs) == 1 and (truth := _calibrated_to(frame, outputs[0], columns)):
        reasons[truth] = LABELS
    clocks = [
        one for one in columns.values() if one.role == DATE and reasons[one.name] == TIMESTAMP
    ]
    clocks.sort(key=lambda one: not _has_hours(frame, one))
    for other in clocks[
        1:
    ]:  # Such as a due date or the end of a trip, and not the clock's own month.
        apart = not {*_words(other.name)} <= _TIME_WORDS | _PERIOD_WORDS
        dated = _dated(other, clocks[0], frame)
        if apart and dated.since and (_has_hours(frame, other) or abs(dated.centre) > 1):
            reasons[other.name] = None
    ids = [name for name in names if reasons[name] == ID]
    texts = [name for name in names if reasons[name] == FREE_TEXT]
    if embeddings := _embeddings([one for one in columns.values() if not reasons[one.name]]):
        reasons = {
            name: why or (None if name in embeddings else BESIDE) for name, why in reasons.items()
        }
    if chosen is not None:
        reasons = {name: reason or UNCHOSEN for name, reason in reasons.items()}
        outputs = [name for name in outputs if name in wanted]
    left_out = {name: why for name, why in reasons.items() if why and name not in wanted}
    read = [
        name for name in dict.fromkeys(names if chosen is None else wanted) if name not in left_out
    ]
    return Layout(
        [_dated(columns[name], clocks[0], frame) if clocks else columns[name] for name in read],
        left_out,
        max(ids, key=lambda name: frame[name].nunique(), default=None),
        next((name for name in texts if column_key(name) == "text"), texts[0] if texts else None),
        outputs,
    )


def is_embedding(layout: Layout) -> bool:
    return bool(_embeddings(layout.columns))


def is_logged_answer(name: str) -> bool:
    return bool(_ANSWER.fullmatch(column_key(name)))


def _embeddings(columns: list[Column]) -> set[str]:
    """Columns of long vectors, or many columns of fractions whose names only differ in a number."""
    stems = defaultdict(list)
    for one in columns:
        if one.role == NUMBER and one.centre != round(one.centre) and one.scale < 10:
            stems[re.sub(r"\d+$", "", one.name)].append(one)
    entries = max(stems.values(), key=len, default=[])
    scales = [one.scale for one in entries]
    if len(entries) >= NARROWEST_EMBEDDING and np.quantile(scales, 0.9) < 3 * np.quantile(
        scales, 0.1
    ):
        stem = re.sub(r"\d+$", "", entries[0].name)
        if _ENTRY.fullmatch(stem) or len(entries) > _WIDEST_TABLE:
            return {one.name for one in columns if re.sub(r"\d+$", "", one.name) == stem}
    return {one.name for one in columns if one.width >= NARROWEST_EMBEDDING}


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]


def infer_column(name: str, cells: pd.Series) -> Column:
    """By the type of its cells alone."""
    sample = cells.iloc[:: 1 + len(cells) // _SAMPLED]
    filled = sample[~is_empty(sample)]
    if filled.empty:
        filled = cells[~is_empty(cells)].iloc[:_SAMPLED]
    first: Any = filled.iloc[0] if len(filled) else None
    if first is None:  # Whatever comes later is new.
        return Column(name, CATEGORY)
    if isinstance(first, dict | bytes):
        return Column(name, TEXT)
    if np.ndim(first) or (isinstance(first, str) and re.fullmatch(r"\[[-+\d.,eE\s]+\]", first)):
        if isinstance(first, str) or np.asarray(first).dtype.kind in "biuf" and np.size(first):
            return Column(name, VECTOR, vectors(filled.iloc[:1], float).size)
        return Column(name, TEXT)
    if cells.dtype.kind == "M":
        return _scaled(Column(name, DATE), days(filled, None))
    values, distinct = numbers(filled), filled.nunique()
    compact = "date" in _words(name) and ((values > 1.9e7) & (values < 2.1e7)).all()
    if compact and not np.isnan(found := days(filled, COMPACT)).any():
        return _scaled(Column(name, DATE, written=COMPACT), found)
    # A few words among many different numbers are mistakes, and are reported as such.
    written = cells.dtype != "category" and distinct > _MANY and np.isnan(values).mean() < 0.1
    if cells.dtype.kind in "biufm" or (written and not _is_code(filled)):
        return _scaled(Column(name), values)
    if re.match(r"\s*\w{1,9}[-./ ]\w{1,9}[-./, ] ?\d{1,4}(\b|T)|(19|20)\d\d-[01]\d$", str(first)):
        for form in _FORMATS:
            if not np.isnan(found := days(filled, form)).any():
                return _scaled(Column(name, DATE, written=form), found)
    places, labels = categories(cells)
    words = filled.astype(str).str.split().str.len().mean() if len(filled) else 0
    unique = len(labels) > max(10, 0.9 * (places >= 0).sum())
    if unique or (words >= 4 and len(labels) > min(_MANY, len(cells) / 2)):
        return Column(name, TEXT)
    common = np.argsort(-np.bincount(places + 1)[1:], kind="stable")[:MOST_LABELS]
    return Column(
        name, CATEGORY, labels={str(category_code(labels[at])): labels[at] for at in common}
    )


def _is_code(cells: pd.Series) -> bool:
    return bool(cells.astype(str).str.fullmatch(r"0\d+|\d{16,}").any())


def _scaled(column: Column, values: np.ndarray) -> Column:
    if not len(values := values[np.isfinite(values)]):
        return column
    centre = float(np.median(values))
    return replace(column, centre=centre, scale=float(abs(values - centre).mean()) or 1.0)


def _reason(column: Column, cells: pd.Series, rows: int) -> str | None:
    """Why a column is no feature, if it is none."""
    words = _words(column.name)
    if column_key(column.name) in LABEL_COLUMNS:
        return LABELS
    if column.role == TEXT:
        sample = cells.dropna().iloc[:_SAMPLED].map(str).astype(str)
        brief = sample.str.len().mean() <= 100 and sample.str.contains(r"\s").mean() < 0.1
        return ID if words[-1] in _ID_WORDS or (brief and words != ["text"]) else FREE_TEXT
    if column.role == VECTOR:
        return None
    if column.role == CATEGORY:
        places = categories(cells)[0]
        ordered, distinct = bool((np.diff(places) >= 0).all()), int(places.max()) + 1
        if words[-1] in _ID_WORDS and (distinct > _MANY or (ordered and distinct > 1)):
            return ID
        return TIMESTAMP if ordered and {*words} <= _TIME_WORDS | _PERIOD_WORDS else None
    values = days(cells, column.written) if column.role == DATE else numbers(cells)
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return None
    steps = np.diff(values)
    ordered = bool((steps >= 0).all() or (steps <= 0).all())
    if column.role == DATE:
        named = {*words} <= _TIME_WORDS | _PERIOD_WORDS or not _EVENT_WORDS.isdisjoint(words)
        named |= words[-1] in _TIME_WORDS - {"date"}
        return (
            TIMESTAMP
            if named or ordered or _correlation(values, np.arange(len(values))) > 0.99
            else None
        )
    seconds = values / (1000 if values.min() > 1e12 else 1)
    counts_time = ordered and {*words} <= _TIME_WORDS | _EVENT_WORDS
    if words[-1] in _TIME_WORDS and (counts_time or ((seconds > 1e9) & (seconds < 3e9)).all()):
        return TIMESTAMP
    if ordered and {*words} <= _PERIOD_WORDS:
        return TIMESTAMP
    if (values != values.round()).any():
        return None
    distinct = len(np.unique(values))
    unique = distinct == len(values)
    if words[-1] in _ID_WORDS:
        counts = unique or (ordered and distinct > 1)
        return ID if counts or (distinct > _MANY and words[-1] != "index") else None
    named = bool(_NUMBERED.search(column_key(column.name)))
    return ID if unique and (ordered or named or np.ptp(values) < 1.5 * rows) else None


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0.0


def _has_hours(frame: Frame, column: Column) -> bool:
    return bool(np.nanmax(days(frame[column.name].iloc[:_SAMPLED], column.written) % 1, initial=0))


def _dated(column: Column, clock: Column, frame: Frame) -> Column:
    """A date that keeps pace with the row's timestamp, as a due date does, is counted from that."""
    if column.role != DATE or column.name == clock.name:
        return column
    own, now = days(frame[column.name], column.written), days(frame[clock.name], column.written)
    known = np.isfinite(own - now)
    if known.mean() < 0.1 or (own - now)[known].std() >= own[known].std():
        return column
    certain = _correlation(own[known], now[known]) * known.sum() ** 0.5 > 3
    return _scaled(replace(column, since=clock.name), own - now) if certain else column


def _logged(frame: Frame, columns: dict[str, Column]) -> list[str]:
    """A model's logged probabilities: one column of them, or one for each class."""
    names = [name for name, one in columns.items() if one.role == NUMBER]
    names = [name for name in names if _CHANCE.match(column_key(name))]
    chances = frame.encode([columns[name] for name in names])
    if not names or (chances < 0).any() or (chances > 1).any():
        return []
    if len(names) > 1:
        return names if (abs(chances.sum(1) - 1) < 0.02).all() else []
    # Beside the answers, it may be the confidence in each, and not the chance of one class.
    answers = [categories(frame[name])[0] for name in columns if is_logged_answer(name)]
    own = np.nan_to_num(chances[:, 0], nan=0.5)
    return (
        names if all(one.max() < 2 and abs(_correlation(one, own)) > 0.5 for one in answers) else []
    )


def _calibrated_to(frame: Frame, output: str, columns: dict[str, Column]) -> str | None:
    """The column of 0 and 1 that a probability is the chance of, which later tables will lack."""
    if columns[output].role != NUMBER:
        raise InputError(f"The predictions in {output!r} must be numbers, such as probabilities.")
    chances = numbers(frame[output])
    parts = np.array_split(np.argsort(chances), 5)
    for name, column in columns.items():
        if name == output or column.role not in (NUMBER, CATEGORY) or is_logged_answer(name):
            continue
        if frame[name].nunique() == 2 and np.isin(values := numbers(frame[name]), (0, 1)).all():
            gaps = [abs((values - chances)[part].mean()) for part in parts]
            follows = _correlation(values, chances) * len(values) ** 0.5 > 5
            if follows and np.mean(gaps) < _MISCALIBRATION:
                return name
    return None
