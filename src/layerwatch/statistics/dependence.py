"""Tell from the order of examples whether they come in runs, and how long those are."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional

_AXES, _WIDEST_AXES = 32, 4
_MOST_COLUMNS, _MOST_ROWS = 256, 4000
_FEWEST_FOR_A_CHANGE = 256
_CERTAIN = 4.0  # In standard errors.
_NEAR_COPIES, _NEAR = 0.3, 2


@dataclass(frozen=True)
class Axes:
    """The widest directions of some clean rows, scaled so that each counts the same."""

    columns: slice
    mean: torch.Tensor
    weights: torch.Tensor

    @classmethod
    def of(cls, rows: torch.Tensor) -> Axes:
        columns = slice(None, None, math.ceil(rows.shape[1] / _MOST_COLUMNS))
        sample = rows[:: math.ceil(len(rows) / _MOST_ROWS), columns].double()
        mean, spread = sample.mean(0), sample.std(0, correction=0).clamp_min(1e-6)
        standard = (sample - mean) / spread
        variances, axes = torch.linalg.eigh(standard.T @ standard / len(sample))
        weights = axes / (variances.clamp_min(0) + 0.05).sqrt() / spread[:, None]
        return cls(columns, mean.float(), weights[:, -_AXES:].float())

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows[:, self.columns] - self.mean) @ self.weights


def run_length(points: torch.Tensor, changes: int, answers: torch.Tensor | None = None) -> float:
    """The distance within which rows belong together; 1 if their order shows nothing.

    So many lasting `changes` are shifts, or the joints of sorted data, and no runs. Rows that are
    sorted by the model's `answers` count only if neighbours are near copies.
    """
    if len(points) < 4 * (changes + 2):
        return 1.0
    drifts = _creeps(points, changes)
    # Directions from the median keep outliers from deciding.
    points = functional.normalize(points - points.median(0).values, dim=1)
    smooth = bool(_likeness(points, 1).mean() > _NEAR_COPIES)
    if answers is not None and not smooth and sorted_by_class(answers):
        return 1.0
    if not (drifts or _has_runs(points, changes) or _has_faint_runs(points, changes)):
        return 1.0
    # In a smooth sequence, the narrow axes bend more often than the wide ones, which come last.
    return max(_integral_scale(some) for some in (points, points[:, -_WIDEST_AXES:])[: 1 + smooth])


def without_a_change(points: torch.Tensor) -> torch.Tensor:
    """Take out the largest change of level. A shift amid runs would pass for one long run."""
    return points if len(points) < _FEWEST_FOR_A_CHANGE else torch.cat(_levelled(points, 1))


def _levelled(points: torch.Tensor, changes: int) -> list[torch.Tensor]:
    """The stretches between the largest changes, which are found one by one, less their means."""
    parts = [_Stretch.of(points)]
    for _ in range(changes):
        at = max(range(len(parts)), key=lambda one: parts[one].gain)
        if parts[at].gain > 0:
            parts[at : at + 1] = map(_Stretch.of, parts[at].centred.tensor_split([parts[at].cut]))
    return [part.centred for part in parts]


class _Stretch(NamedTuple):
    """`gain` is the sum of squares that a change of level before the row `cut` would explain."""

    centred: torch.Tensor
    gain: float
    cut: int

    @classmethod
    def of(cls, points: torch.Tensor) -> _Stretch:
        count, centred = len(points), points - points.mean(0)
        before = torch.arange(count)
        sums = (centred.cumsum(0) - centred).square().sum(1)
        gain, cut = (sums * count / (before * (count - before)).clamp_min(1)).max(0)
        return cls(centred, float(gain), int(cut))


def _creeps(points: torch.Tensor, changes: int) -> bool:
    """Whether the next row is nearly always nearer than the third, as in frames of a video.

    That shows in far fewer rows than runs do.
    """
    near, far = ((points[lag : len(points) - 3 + lag] - points[:-3]).norm(dim=1) for lag in (1, 3))
    return bool((far - near).sign().sum() - 2 * changes > _CERTAIN * (0.75 * len(near)) ** 0.5)


def _likeness(points: torch.Tensor, size: int) -> torch.Tensor:
    """For each four blocks A, B, C, D, the cosine of A - C and B - D.

    It is as often negative as positive if order does not matter, whatever the rows' level.
    """
    blocks = (
        points[: len(points) // (4 * size) * 4 * size].view(-1, 4, size, points.shape[1]).sum(2)
    )
    return functional.cosine_similarity(blocks[:, 0] - blocks[:, 2], blocks[:, 1] - blocks[:, 3])


def _has_runs(points: torch.Tensor, changes: int) -> bool:
    shuffled = points[_fixed_order(len(points))]
    sizes = (1, 4) if len(points) >= 128 else (1,)
    by_chance = max(
        float(torch.cat([_likeness(shuffled[start * size :], size) for start in range(4)]).std())
        for size in sizes
    )
    for power in range(int(math.log2(len(points) / (4 * (changes + 2)))) + 1):
        # One change makes only one of the cosines large.
        cosines = _likeness(points, 2**power).sort().values
        capped = cosines.clamp_max(cosines[-changes - 1])
        if capped.sum() > _CERTAIN * by_chance * len(cosines) ** 0.5 > 0:
            return True
    return False


def _has_faint_runs(points: torch.Tensor, changes: int) -> bool:
    """Whether near rows are alike between the changes. Many runs show so, however faint each is."""
    excess = []
    # A change that was placed badly takes another to mend.
    for part in _levelled(points, changes + changes // 2 + 1):
        # Rows that sum to zero are unlike each other by this much, in any order.
        by_chance = part.square().sum() / max(1, len(part) * (len(part) - 1))
        excess += [(part[lag:] * part[:-lag]).sum(1) + by_chance for lag in range(1, _NEAR + 1)]
    return bool((products := torch.cat(excess)).sum() > _CERTAIN * products.norm())


def _integral_scale(points: torch.Tensor) -> float:
    """The length of equal runs that would have the same autocorrelation, in sum."""
    count, centred = len(points), points - points.mean(0)
    power = torch.fft.rfft(centred.T, 2 * count).abs().square().sum(0)
    sums = torch.fft.irfft(power)[1 : count // 2]
    # Up to where a stretch of lags as long again adds nothing.
    totals, lags = functional.pad(sums.cumsum(0), (1, 0)), torch.arange(1, (len(sums) + 1) // 2)
    ended = (totals[2 * lags] <= 1.05 * totals[lags]).nonzero()
    total = totals[: 2 * int(lags[ended[0]]) + 1 if len(ended) else None].max()
    return min(count, 1 + 2 * float(total / sums[:4].max().clamp_min(1e-9)))


def sorted_by_class(answers: torch.Tensor) -> bool:
    """Whether each class keeps to one stretch, as class folders do and runs of traffic do not."""

    def near_their_class(classes: torch.Tensor) -> float:
        counts, places = classes.bincount(), classes.argsort(stable=True)
        middles = places[(counts.cumsum(0) - (counts + 1) // 2).clamp_max(len(classes) - 1)]
        gaps = (torch.arange(len(classes)) - middles[classes]).abs()
        return float((gaps <= 0.6 * counts[classes]).double().mean())

    found, by_chance = (
        near_their_class(answers),
        near_their_class(answers[_fixed_order(len(answers))]),
    )
    return found - by_chance > max((1 - by_chance) / 2, _CERTAIN / (2 * len(answers)) ** 0.5)


def _fixed_order(count: int) -> torch.Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))
