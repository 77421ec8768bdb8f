"""Rows of a table: a fixed number of columns, each in units of its own."""

import math
from collections.abc import Sequence

import torch

from layerwatch.corruptions import tensors
from layerwatch.inputs.kind import Corrupter, Kind

_WIDEST_INFERRED, _WIDEST = 1024, 8192
_CONTINUOUS = 0.9


class Table(Kind):
    corruptions = (
        tensors.feature_swap,
        tensors.noise,
        tensors.rescale,
        tensors.offset,
        tensors.dropout,
    )
    # A table mostly breaks one column at a time, which its `cells` show best.
    weights = Kind.weights | {"cells": 15.0}
    summaries_show_class = has_columns = True

    def recognises(self, number_type: str, fixed: bool) -> bool:
        return len(self.shape) <= 1 and fixed and math.prod(self.shape) <= _WIDEST_INFERRED

    def objection(self, number_type: str) -> str | None:
        return f"at most {_WIDEST:,} columns" if math.prod(self.shape) > _WIDEST else None

    def fits(self, shape: tuple[int, ...]) -> bool:
        return shape == self.shape

    def summarize(self, inputs: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        return inputs.reshape(len(inputs), -1).clone()

    def corrupter(self, clean: Sequence[torch.Tensor]) -> Corrupter:
        return tensors.standardised(clean, math.prod(self.shape))

    def repeats_by_nature(self, clean: Sequence[torch.Tensor]) -> bool:
        """They do unless some column is a measurement, which differs in nearly every row."""
        rows = self.summarize(torch.cat(list(clean)).float(), None).unique(dim=0)
        most_values = max(len(column.unique()) for column in rows.T)
        return rows.shape[1] == 1 or most_values < _CONTINUOUS * len(rows)
