"""One column or property, before and after."""

from dataclasses import dataclass

import numpy as np

from layerwatch.inputs.layout import CATEGORY, Column

_BARS, _MOST_CATEGORIES = 24, 10
_CLEAR = 3.5  # As a z-score.


@dataclass(frozen=True)
class Change:
    """How a table's column, or a measured property, differs between the reference and a window.

    Attributes:
        name: The column or the property, such as `age` or `brightness`.
        subject: `column`, `property`, or `answers` for what a classifier says.
        evidence: Minus log10 of the chance that any one of its like differs so much by luck.
        summary: The difference in words.
        labels: Each bar of its histogram: a category, or the start of a range.
        before: The reference's share in each bar.
        after: The window's share in each bar.
        ranges: How many of the bars are ranges of numbers. They come first.
    """

    name: str
    subject: str
    evidence: float
    summary: str
    labels: list[str]
    before: list[float]
    after: list[float]
    ranges: int

    def __str__(self) -> str:
        return f"{self.name}: {self.summary}"


def describe_change(
    column: Column,
    subject: str,
    evidence: float,
    before: np.ndarray,
    after: np.ndarray,
    moved: bool,
) -> Change:
    """From both sides' values. `moved` says that their ranks differ clearly."""
    old, new = (np.sort(one[~np.isnan(one)]) for one in (before, after))
    empty = 1 - len(old) / len(before), 1 - len(new) / len(after)
    values, counts = np.unique(np.concatenate([old, new]), return_counts=True)
    sizes = len(before), len(after)
    shares = np.array(
        [_counts(one, values) / size for one, size in zip((old, new), sizes, strict=True)]
    )
    clarity = _clarity(shares, sizes)
    if column.role == CATEGORY or len(values) <= min(_MOST_CATEGORIES, counts.sum() / 4):
        shown = np.sort(np.argsort(-shares.max(0) - (clarity > _CLEAR))[:_MOST_CATEGORIES])
        shown = shown[np.argsort(-shares[0, shown], kind="stable")] if column.labels else shown
        bars = _merged([column.show(one) for one in values[shown]], shares[:, shown], shares.sum(1))
        labels, heights, ranges = list(bars), np.array(list(bars.values())).reshape(-1, 2).T, 0
        gaps = _clarity(heights, sizes)
        order = np.lexsort((heights[0] - heights[1], -gaps.round(6)))[: 1 + (len(labels) > 2)]
        told = [at for turn, at in enumerate(order) if not turn or gaps[at] > _CLEAR]
        parts = [_shares(labels[at], *heights[:, at]) for at in told]
        parts = [f"always {labels[0]}"] if len(values) == 1 == min(heights[:, 0]) else parts
    else:
        labels, heights = _histogram(column, old, new, sizes)
        ranges, parts = len(labels), _numbers(column, old, new, moved)
        spike = int((shares[1] - shares[0]).argmax())
        usual = max(0.02 + 5 * shares[0, spike], 3 * np.sort(shares[1])[-2:][0])
        if clarity[spike] > 2 * _CLEAR and shares[1, spike] > usual:
            parts = [_shares(f"exactly {column.show(values[spike])}", *shares[:, spike])]
    if max(empty):
        labels, heights = [*labels, "empty"], np.column_stack([heights, empty])
        if _clarity(np.array(empty)[:, None], sizes)[0] > _CLEAR or not parts:
            parts = [_shares("empty", *empty), *parts[: int(moved and ranges > 0)]]
    earlier, later = heights.tolist()
    return Change(column.name, subject, evidence, "; ".join(parts), labels, earlier, later, ranges)


def _quantiles(ordered: np.ndarray, *levels: float) -> list[float]:
    return [float(ordered[int(level * len(ordered))]) for level in levels]


def _counts(ordered: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(ordered, among, "right"), prepend=0)


def _clarity(shares: np.ndarray, sizes: tuple[int, int]) -> np.ndarray:
    """The arcsine gives every share the same sampling error."""
    old, new = np.arcsin(np.sqrt(shares.clip(0, 1)))
    return np.asarray(2 * abs(new - old) / (1 / sizes[0] + 1 / sizes[1]) ** 0.5)


def _merged(labels: list[str], shares: np.ndarray, totals: np.ndarray) -> dict[str, np.ndarray]:
    bars: dict[str, np.ndarray] = {}
    for label, share in zip([*labels, "other"], [*shares.T, totals - shares.sum(1)], strict=True):
        bars[label] = bars.get(label, 0) + share
    other = bars.pop("other").clip(0)
    return bars | ({"other": other} if other.max() > 1e-9 else {})


def _shares(label: str, old: float, new: float) -> str:
    digits = 0 if abs(new - old) >= 0.05 else 1
    return f"{label} from {old:.{digits}%} to {new:.{digits}%}"


def _histogram(
    column: Column, old: np.ndarray, new: np.ndarray, sizes: tuple[int, int]
) -> tuple[list[str], np.ndarray]:
    """Bars of equal width. The outer two also hold the few values beyond them."""
    ends = np.array([_quantiles(one, 0.01, 0.99) for one in (old, new) if len(one)])
    low, high, most = ends.min(), ends.max(), int(np.clip(2 * min(sizes) ** 0.5, 8, _BARS))
    if whole := all((one == one.round()).all() for one in (old, new)):
        low = np.floor(low)
    step = np.ceil((high + 1 - low) / most) if whole else (high - low) / most or 1.0
    count = int((high - low) // step) + 1 if whole else most
    bars = [((one - low) // step).clip(0, count - 1).astype(int) for one in (old, new)]
    heights = [np.bincount(one, minlength=count) / n for one, n in zip(bars, sizes, strict=True)]
    return [column.show(low + at * step) for at in range(count)], np.array(heights)


def _numbers(column: Column, old: np.ndarray, new: np.ndarray, moved: bool) -> list[str]:
    if not len(old) or not len(new):
        return []
    both = np.array([_quantiles(one, 0.05, 0.5, 0.95) for one in (old, new)])
    (low, middle, high), (new_low, new_middle, new_high) = (map(column.show, one) for one in both)
    (gap_low, gap, gap_high) = abs(both[1] - both[0])
    if middle != new_middle and (
        moved and gap > (gap_low + gap_high) / 8 or gap_low + gap_high <= 2 * gap
    ):
        return [f"median from {middle} to {new_middle}"]
    if (low, high) == (new_low, new_high) or (moved and middle == new_middle):
        return [f"mean from {column.show(old.mean())} to {column.show(new.mean())}"]
    return [f"nine in ten lie between {new_low} and {new_high}, against {low} and {high} before"]
