"""KS distances that search the reference only where the largest gap could lie."""

import numpy as np
import torch

_CACHED_VALUES = 2**18


class KsGrid:
    """Counts each sensor's sorted reference in even cells.

    A value's cell bounds its rank, and so its gap. Few values can then hold the largest one.
    """

    def __init__(self, ordered: torch.Tensor) -> None:
        self._ordered, self._size = ordered, ordered.shape[1]
        edge = self._size // 200  # An outlier must not stretch the cells.
        self._first = ordered[:, edge, None]
        self._scale = (self._size / (ordered[:, -1 - edge, None] - self._first)).nan_to_num(1, 1)
        counts = torch.zeros(len(ordered), self._size + 2, dtype=torch.int32)
        ones = counts.new_ones(1).expand(ordered.shape)
        counts[:, 1:].scatter_add_(1, self._cells(ordered, slice(None)), ones)
        self._before = counts.cumsum(1, dtype=torch.int32)

    def distances(self, window: torch.Tensor) -> np.ndarray:
        """For a window of shape (examples, sensors)."""
        step = max(1, _CACHED_VALUES // len(window))
        parts = [slice(first, first + step) for first in range(0, window.shape[1], step)]
        gaps = [self._largest_gaps(window[:, sensors], sensors) for sensors in parts]
        return np.asarray(np.concatenate(gaps) / (len(window) * self._size))

    def _cells(self, values: torch.Tensor, sensors: slice) -> torch.Tensor:
        places = (values - self._first[sensors]).mul_(self._scale[sensors])
        return places.nan_to_num_().clamp_(0, self._size).long()

    def _largest_gaps(self, window: torch.Tensor, sensors: slice) -> np.ndarray:
        """In whole numbers: the distance times both sizes."""
        count, size = len(window), self._size
        values = window.T.to(self._ordered.dtype, copy=True, memory_format=torch.contiguous_format)
        values.numpy().sort()
        cells, before = self._cells(values, sensors), self._before[sensors]
        low, high = before.gather(1, cells), before[:, 1:].gather(1, cells)
        kind = torch.int32 if count * size < 2**31 else torch.int64
        passed = torch.arange(count, dtype=kind) * -size
        least, most = (passed.add(bound.to(kind), alpha=count) for bound in (low, high))
        sure = least.amax(1).maximum(size - most.amin(1)).numpy()
        # Among tied values, only the first and the last can hold it.
        open_ = (most.numpy() > sure[:, None]) | (least.numpy() < size - sure[:, None])
        open_[:, 1:-1] &= values.numpy()[:, :-2] != values.numpy()[:, 2:]
        rows, places = np.divmod(np.flatnonzero(open_), count)
        search = (one.numpy()[rows, places] for one in (values, low, high))
        below, up_to = _ranks(self._ordered[sensors].numpy(), rows, *search) * count - places * size
        np.maximum.at(sure, rows, np.maximum(below, size - up_to).astype(sure.dtype))
        return sure


def _ranks(
    ordered: np.ndarray, rows: np.ndarray, values: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """How many of its row's entries are below, and up to, each value: both lie in low to high."""
    limits = np.stack([values, np.nextafter(values, np.inf)])
    ranks = np.stack([low, low]).astype(np.int64)
    for power in reversed(range(int((high - low).max(initial=0)).bit_length())):
        tried = np.minimum(ranks + 2**power, high)
        ranks = np.where(ordered[rows, tried - 1] < limits, tried, ranks)
    return ranks
