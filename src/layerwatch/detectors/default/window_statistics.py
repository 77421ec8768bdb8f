"""The statistics of a window, and of random windows drawn from it and the calibration set."""

import math
from functools import lru_cache

import numpy as np
import torch

from layerwatch.detectors.calibration import Resampler
from layerwatch.statistics.histograms import PooledCounts, bin_counts

# Alternatives for a score's rank: a share of examples is drawn to the top, by this exponent.
_CONTAMINATIONS = ((0.1, 0.1), (0.5, 0.2))
# Alternatives for a move of all examples: the variance that it adds to a z-score.
_MOVES = (4.0, 30.0)
# Alternatives for novelty: the share of new examples, how far their normal score moves, and the
# score beyond which they are no likelier, since the hardest clean examples look as new.
_NEW_CONTENT = ((0.15, 1.7, 2.1), (0.5, 1.4, 2.2))
# Alternatives for a class that goes missing: the part of it that is left.
_LEFT = (0.05, 0.5)
_WIDEST = 500
_FEWEST_OUTLIERS = 8
_COLUMNS_AT_ONCE = 32
_MEDIAN_SQUARE = 0.455  # Of a standard normal value.


@lru_cache(maxsize=8)
def _rank_table(total: int) -> torch.Tensor:
    """By twice the mid-rank: the normal score, then log likelihood ratios of a heavy tail."""
    share = torch.arange(2 * total + 1).clamp(1, 2 * total - 1).double() / (2 * total)
    columns = [torch.special.ndtri(share)]
    for mixed, exponent in _CONTAMINATIONS:
        density = (1 - share) ** (exponent - 1)
        columns.append((1 - mixed + mixed * density / density[1::2].mean()).log())
    return torch.stack(columns, 1).float()


def doubled_ranks(scores: torch.Tensor) -> torch.Tensor:
    """For each entry, the values in its column that are below it plus those that are up to it."""
    # Scores lie on a grid, or are means of such, so counting beats sorting.
    steps = (scores.numpy().clip(-_WIDEST, _WIDEST) * 256).round().astype(np.intp)
    steps -= steps.min(0)
    spans = steps.max(0) + 1
    steps += np.cumsum(spans) - spans
    counts = np.bincount(steps.ravel())
    doubled = 2 * np.cumsum(counts) - counts
    return torch.from_numpy(doubled[steps] - 2 * len(scores) * np.arange(scores.shape[1]))


def score_statistics(
    pooled: torch.Tensor, runs: dict[str, slice], size: int, resample: Resampler
) -> dict[str, torch.Tensor]:
    """Bayes factors that some score of a run has moved, or has a heavier tail.

    The window is the last `size` rows of `pooled`; entry 0 of each statistic is its own.
    """
    total = len(pooled)
    terms = torch.nn.functional.embedding(doubled_ranks(pooled), _rank_table(total))
    sums = resample(terms.flatten(1)).unflatten(1, terms.shape[1:])
    centred = sums[..., 0] - size * terms[..., 0].mean(0)
    squares = centred.square() / _sum_variance(total, size)
    moves = torch.stack([squares * v / (2 + 2 * v) - math.log1p(v) / 2 for v in _MOVES], 2)
    return {
        f"{name}_{kind}": factors[:, run].logsumexp((1, 2))
        for name, run in runs.items()
        for kind, factors in (("move", moves), ("tail", sums[..., 1:]))
        if run.stop > run.start
    }


def novelty_statistic(pooled: torch.Tensor, resample: Resampler) -> torch.Tensor:
    """The Bayes factor that some of a window's examples are new, from one column of novelty."""
    normal = _rank_table(len(pooled))[doubled_ranks(pooled), 0]
    share, move, cap = torch.tensor(_NEW_CONTENT).T
    ratios = (move * normal.minimum(cap)).exp()
    return resample((1 - share + share * ratios / ratios.mean(0)).log()).logsumexp(1)


def missing_class_statistic(chances: torch.Tensor, resample: Resampler) -> torch.Tensor:
    """The Bayes factor that one class has become rarer, from each example's chance of each."""
    ratios = 1 - torch.cat([chances * (1 - left) for left in _LEFT], 1)
    return resample((ratios / ratios.mean(0)).log()).logsumexp(1)


def mean_statistics(
    pooled: torch.Tensor, runs: dict[str, slice], size: int, resample: Resampler
) -> dict[str, torch.Tensor]:
    """The squared distance of a window's mean from the pooled mean, for each run of coordinates."""
    total = len(pooled)
    mean = pooled.mean(0)
    variance = pooled.square().mean(0) - mean.square() + 1e-3
    moves = resample(pooled) - size * mean
    squares = moves.square_() / (variance * _sum_variance(total, size))
    return {name: squares[:, run].sum(1) for name, run in runs.items() if run.stop > run.start}


def weigh_by_suspicion(coordinates: torch.Tensor, odds: torch.Tensor) -> torch.Tensor:
    """Each example's direction, weighed by the rank of its odds of being corrupted."""
    rank = doubled_ranks(odds) / (2 * len(odds))
    return coordinates * rank.square() / (coordinates.square().mean(1, keepdim=True) + 0.01).sqrt()


def direction_statistics(
    directions: torch.Tensor, signs: torch.Tensor, size: int, resample: Resampler
) -> dict[str, torch.Tensor]:
    """Whether a window's examples lean one way: all of them, or those that are odd by any sign.

    A few shifted examples are seldom the oddest of all, but they are odd in the same way.
    """
    oddness = doubled_ranks(signs).amax(1, keepdim=True) / (2 * len(signs))
    found = {}
    for name, rows in (("direction_mean", directions), ("odd_direction", directions * oddness**2)):
        squares = (resample(rows) - size * rows.mean(0)).square_().sum(1)
        found[name] = squares / _sum_variance(len(rows), size)
    return found


def _sum_variance(total: int, size: int) -> float:
    return size * (total - size) / (total - 1)


def outlier_p_value(clean: torch.Tensor, window: torch.Tensor) -> float:
    """The chance of so many scores so far beyond every clean one.

    Ranks alone cannot show a few outliers in a window that is larger than the calibration set.
    So this takes the clean scores' tail to be exponential, and twice as long as it looks.
    """
    top = clean.topk(min(len(clean), max(10, len(clean) // 20))).values
    reach = 2 * float((top - top[-1]).mean()) + 1e-3
    beyond = ((window[window > top[0]] - top[0]) / reach).sort(descending=True).values
    odds = len(window) / len(clean) * (-beyond.double()).exp()
    chances = (odds / (1 + odds)) ** torch.arange(1, len(odds) + 1)
    return float(chances[_FEWEST_OUTLIERS - 1 :].min()) if len(odds) >= _FEWEST_OUTLIERS else 1.0


def chance_of_leading(clean: torch.Tensor, window: torch.Tensor) -> float:
    """That the window has so many scores above every clean one, whatever their law."""
    return (len(window) / (len(window) + len(clean))) ** int((window > clean.max()).sum())


def cell_statistic(bins: torch.Tensor, size: int, resample: Resampler) -> torch.Tensor:
    """How clearly some one column of a table has other counts in its bins."""
    parts = []
    for some in bins.round().long().split(_COLUMNS_AT_ONCE, 1):
        pooled = PooledCounts(bin_counts(some), size)
        places = pooled.used.flatten().cumsum(0).view(pooled.used.shape).T.gather(0, some) - 1
        members = torch.zeros(len(some), int(pooled.used.sum())).scatter_(1, places, 1)
        # In runs, some columns vary far more than others between clean windows.
        found = pooled.surprises(
            resample(members), lambda moves: (moves.median(0).values / _MEDIAN_SQUARE).clamp_min(1)
        )
        parts.append(found.logsumexp((1, 2)))
    return torch.stack(parts).logsumexp(0)
