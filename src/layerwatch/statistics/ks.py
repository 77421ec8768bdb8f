"""The two-sample Kolmogorov-Smirnov test over many sensors at once."""

import math
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.polynomial import chebyshev

from layerwatch.statistics.ks_grid import KsGrid

_NODES = chebyshev.chebpts1(10)
_SMALLEST = 1e-300


class KsReference:
    """A reference of shape (examples, sensors), sorted once for any number of windows."""

    def __init__(self, reference: torch.Tensor) -> None:
        self.size = len(reference)
        ordered = np.sort(np.ascontiguousarray(reference.numpy().T))
        # The extra column gives a value above the whole reference a place to land.
        self._sorted = torch.from_numpy(np.pad(ordered, ((0, 0), (0, 1)), constant_values=np.inf))

    @cached_property
    def _up_to(self) -> torch.Tensor:
        """For each place in the sorted reference, where its run of ties ends."""
        starts = np.diff(self._sorted.numpy(), prepend=-np.inf) > 0
        places = np.where(starts, np.arange(self.size + 1, dtype=np.int32), self.size)
        ends = np.minimum.accumulate(places[:, :0:-1], axis=1)[:, ::-1]
        return torch.from_numpy(np.pad(ends, ((0, 0), (0, 1)), constant_values=self.size))

    @cached_property
    def _grid(self) -> KsGrid:
        return KsGrid(self._sorted[:, :-1])

    def locate(self, values: torch.Tensor) -> np.ndarray:
        """Count the reference values below, and up to, each value: (2, sensors, examples)."""
        queries = values.T.to(self._sorted.dtype).contiguous()
        below = torch.searchsorted(self._sorted, queries)
        tied = self._sorted.gather(1, below) == queries
        return torch.stack(
            [below.int(), self._up_to.gather(1, below).where(tied, below.int())]
        ).numpy()

    def statistics(self, located: np.ndarray) -> np.ndarray:
        """The KS distance of a located window; the last axis runs over its examples."""
        size = located.shape[-1]
        # Whole numbers keep the distance exact, and the narrow ones sort fastest.
        dtype = np.int32 if size * self.size < 2**31 else np.int64
        counts: np.ndarray = np.sort(located).astype(dtype, copy=False)
        counts *= size
        counts -= np.arange(size, dtype=dtype) * self.size
        gap = np.maximum(counts[0].max(-1), self.size - counts[1].min(-1))
        return np.asarray(gap / (size * self.size))

    def p_values(self, located: np.ndarray) -> np.ndarray:
        """The p-values of a located window."""
        return ks_p_values(self.statistics(located), located.shape[-1], self.size)

    def test(self, window: torch.Tensor) -> np.ndarray:
        """One p-value for each sensor. To test many subsets of a window, `locate` it once."""
        return ks_p_values(self._grid.distances(window), len(window), self.size)


def ks_p_values(statistics: np.ndarray, first_size: int, second_size: int) -> np.ndarray:
    """The p-values of `scipy.stats.ks_2samp(method="asymp")`."""
    effective = first_size * second_size / (first_size + second_size)
    return kolmogorov_tail(statistics, max(1, round(effective)))


def kolmogorov_tail(distances: np.ndarray, size: int) -> np.ndarray:
    """`scipy.stats.kstwo.sf` for many distances.

    SciPy takes up to a millisecond a value. The tail is smooth between multiples of
    1 / (2 size), so its logarithm is interpolated on pieces that end at such multiples.
    """
    steps = distances.ravel() * 2 * size / _piece_steps(size)
    pieces = steps.astype(np.intp)
    table = np.zeros((len(_NODES), pieces.max(initial=0) + 1))
    for piece in np.flatnonzero(np.bincount(pieces)):
        table[:, piece] = _log_tail_piece(size, int(piece))
    logs = chebyshev.chebval(2 * (steps - pieces) - 1, table[:, pieces], tensor=False)
    tails = np.exp(logs.clip(math.log(_SMALLEST), 0)).reshape(distances.shape)
    last = distances >= 1 - 1 / size
    tails[last] = np.minimum(1, 2 * (1 - distances[last]) ** size)
    return np.asarray(tails)


def _piece_steps(size: int) -> int:
    return 1 if size < 25 else math.isqrt(size) * 2 // 3


@lru_cache(maxsize=65_536)
def _log_tail_piece(size: int, piece: int) -> np.ndarray:
    from scipy.stats import kstwo  # Slow to import, and the default method never needs it.

    distances = (piece + (_NODES + 1) / 2) * _piece_steps(size) / (2 * size)
    logs = np.log(kstwo.sf(distances, size).clip(_SMALLEST))
    return np.asarray(chebyshev.chebfit(_NODES, logs, len(_NODES) - 1))


def uniformity_p_values(samples: np.ndarray) -> np.ndarray:
    """Test each row against the uniform distribution on [0, 1]."""
    size = samples.shape[-1]
    excess = np.sort(samples) - np.arange(size) / size
    return kolmogorov_tail(np.maximum(excess.max(-1), 1 / size - excess.min(-1)), size)
