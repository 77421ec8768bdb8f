"""What takes the place of a network when there is only data."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from layerwatch.inputs.layout import CATEGORY, VECTOR, Column, Layout

CELLS, PREDICTIONS = "cells", "predictions"
LAYER = "features"

_WIDEST, _WIDEST_CATEGORY = 512, 32


class StandIn(nn.Module):
    """Its one layer spreads categories over several values and tames the tails of numbers.

    Its output is a model's logged `predictions`, if there are any. Without a layout, each row is
    taken as it is.
    """

    def __init__(self, layout: Layout | None) -> None:
        super().__init__()
        self.features = _Features(layout.columns if layout else ())

    def forward(self, cells: torch.Tensor, predictions: torch.Tensor | None = None) -> torch.Tensor:
        features = self.features(cells)
        return features if predictions is None else predictions


class _Features(nn.Module):
    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        each = [column for column in columns for _ in range(column.width)]
        roles = np.array([column.role for column in each])
        self._vectors = torch.from_numpy(np.flatnonzero(roles == VECTOR))
        self._numbers = torch.from_numpy(np.flatnonzero((roles != VECTOR) & (roles != CATEGORY)))
        self._centres = torch.tensor([each[at].centre for at in self._numbers])
        self._scales = torch.tensor([each[at].scale for at in self._numbers])
        # With more values than categories, a new one leaves the space that the known ones span.
        spread = [
            (at, turn)
            for at in np.flatnonzero(roles == CATEGORY)
            for turn in range(min(_WIDEST_CATEGORY, len(each[at].labels) + 2))
        ]
        self._categories, turns = torch.tensor(spread, dtype=torch.long).reshape(-1, 2).T
        self._multipliers = torch.from_numpy(np.random.RandomState(0).randint(2**31, size=32))[
            turns
        ]

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        cells = cells.reshape(len(cells), -1).float()
        if len(self._numbers) or len(self._categories):
            numbers = ((cells[:, self._numbers] - self._centres) / (2 * self._scales)).asinh()
            codes = cells[:, self._categories].nan_to_num(-1).long()
            hashed = codes * self._multipliers % (2**31 - 1) / 2**30 - 1
            vectors = cells[:, self._vectors]
            vectors = vectors / (vectors.square().mean(1, keepdim=True).sqrt() + 1e-12)
            cells = torch.cat([numbers.nan_to_num(0), hashed, vectors], 1)
        return cells @ _projection(cells.shape[1]) if cells.shape[1] > _WIDEST else cells


@lru_cache(maxsize=4)
def _projection(width: int) -> torch.Tensor:
    """It keeps distances, and lets every value count. NumPy never changes this generator."""
    normal = np.random.RandomState(0).standard_normal((width, _WIDEST))
    return torch.from_numpy(normal / _WIDEST**0.5).float()
