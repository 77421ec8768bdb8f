"""Bin each column of a table, and test whether a window's counts are like clean ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

FEW_VALUES = 24
MOST_BINS = 2 * FEW_VALUES + 2

_LEVELS = (0, 0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, 1)
_SPIKE = 0.08
_FEWEST_RANKED = 5
# Of each column's tests: one bin stands out, the values have moved, or the bins differ as a whole.
_SHARES = torch.tensor([0.35, 0.45, 0.2])


@dataclass(frozen=True)
class Bins:
    """A row of rising `edges` for each column, filled up with infinity. Bin 0 holds NaN."""

    edges: torch.Tensor

    @classmethod
    def fit(cls, clean: torch.Tensor, unordered: Sequence[bool] = ()) -> Bins:
        """A common value is a bin of its own, and the rest is cut at its quantiles."""
        edges = np.full((clean.shape[1], MOST_BINS - 2), np.inf, np.float32)
        for at, column in enumerate(clean.T.numpy()):
            if not len(column := column[np.isfinite(column)]):
                continue
            values, counts = np.unique(column, return_counts=True)
            cuts = values[:0]
            if len(values) <= min(FEW_VALUES, len(column) / 4) or any(unordered[at : at + 1]):
                common = values[np.argsort(-counts, kind="stable")[:FEW_VALUES]]
            else:
                common = values[(counts >= _SPIKE * len(column)) & (counts > 3)]
                cuts = np.quantile(column, _LEVELS, method="nearest")
                cuts[-1] = np.nextafter(cuts[-1], np.inf)
            own = np.unique(np.concatenate([cuts, common, np.nextafter(common, np.inf)]))
            edges[at, : len(own)] = own
        return cls(torch.from_numpy(edges))

    def __len__(self) -> int:
        return len(self.edges)

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        """Each value's bin."""
        found = torch.searchsorted(self.edges, values.T.contiguous(), right=True).T + 1
        return found.masked_fill_(values.isnan(), 0)


def bin_counts(bins: torch.Tensor) -> torch.Tensor:
    """Of the shape (columns, MOST_BINS), from each value's bin."""
    places = bins + MOST_BINS * torch.arange(bins.shape[1])
    return (
        places.flatten().bincount(minlength=MOST_BINS * bins.shape[1]).view(-1, MOST_BINS).float()
    )


def rank_scores(counts: torch.Tensor) -> torch.Tensor:
    """Each bin's mid-rank, with the mean 0 and the variance 1. Empty cells have no rank."""
    filled = functional.pad(counts[:, 1:], (1, 0))
    ranks = filled.cumsum(1) - filled / 2 - filled.sum(1, keepdim=True) / 2
    ranks[:, 0] = 0
    variance = (counts * ranks.square()).sum(1, keepdim=True) / counts.sum(1, keepdim=True)
    return ranks / (variance.sqrt() + 1e-9)


class PooledCounts:
    """The counts of clean examples and a window of `size` together, in the bins that are `used`."""

    def __init__(self, counts: torch.Tensor, size: int) -> None:
        self.used, self._size, self._total = counts > 0, size, float(counts[0].sum())
        self._pooled, self._column = counts[self.used], self.used.nonzero()[:, 0]
        self._bins = self.used.sum(1).float()
        # Ranks are far from normal if nearly all values are equal.
        varied = size * (1 - counts.amax(1) / self._total) >= _FEWEST_RANKED
        self._ranks = (rank_scores(counts) * varied[:, None])[self.used]

    def surprises(
        self, window: torch.Tensor, inflation: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        """Minus the log p-value of each test of each column, of shape (windows, columns, 3).

        `window` has rows of counts in the used bins. `inflation` gives each column's variance,
        against that of independent examples, from its squared z-scores of the ranks.
        """
        size, total, pooled = self._size, self._total, self._pooled
        expected = pooled * size / total
        gaps = window - expected
        moves = self._by_column(gaps * self._ranks).square() * (total - 1) / size / (total - size)
        spread = inflation(moves)
        # Half an example less keeps the test cautious where examples are few.
        gaps = gaps.sign() * (gaps.abs() - 0.5).clamp_min(0)
        fourfold = (
            (expected, gaps),
            (size - expected, -gaps),
            (pooled - expected, -gaps),
            (total - size - pooled + expected, gaps),
        )
        deviance = 2 * sum(_deviance(*cell) for cell in fourfold) / spread[self._column]
        worst = torch.zeros_like(moves).scatter_reduce(
            1, self._column.expand_as(deviance), deviance, "amax"
        )
        freedom = (self._bins - 1).clamp_min(1)
        ratio = self._by_column(deviance * (1 - pooled / total)) / freedom
        variance = 2 / (9 * freedom)  # Wilson and Hilferty's normal form of chi-square.
        normal = (
            worst.sqrt(),
            (moves / spread).sqrt(),
            (ratio ** (1 / 3) - 1 + variance) / variance.sqrt(),
        )
        tests = torch.stack([2 * freedom, *torch.tensor([[2.0], [1]]).expand(2, len(freedom))], 1)
        found: torch.Tensor = -torch.special.log_ndtr(-torch.stack(normal, 2))
        return found - (tests / _SHARES).log()

    def _by_column(self, values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(len(values), len(self.used)).index_add_(1, self._column, values)


def _deviance(expected: torch.Tensor, gaps: torch.Tensor) -> torch.Tensor:
    """One cell's part of half the G statistic, in a form that single precision can hold."""
    expected = expected.clamp_min(1e-6)
    relative = (gaps / expected).clamp_min(1e-6 - 1)
    return (expected * ((1 + relative) * relative.log1p() - relative)).clamp_min(0)


def among_many(surprise: torch.Tensor, count: int) -> torch.Tensor:
    """Minus log10 of the chance that any of so many columns is as surprising, by Poisson's law."""
    rate = math.log(count) - surprise.double()
    exact = -(-(-rate.exp()).expm1()).log()
    return torch.where(rate < -30, -rate, exact).abs() / math.log(10)
