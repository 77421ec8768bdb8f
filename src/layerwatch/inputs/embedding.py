"""Vectors from an encoder, whose entries have no order and no meaning one by one."""

import math

import torch

from layerwatch.inputs.table import Table

_MOST_ENTRIES = 1024


class Embedding(Table):
    """Its shape is a table's or a signal's, so it is never inferred."""

    has_columns = False

    def recognises(self, number_type: str, fixed: bool) -> bool:
        return False

    def objection(self, number_type: str) -> str | None:
        return None

    def summarize(self, inputs: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        """Its length, and an even sample of its entries."""
        vectors = inputs.reshape(len(inputs), -1)
        sampled = vectors[:, :: math.ceil(vectors.shape[1] / _MOST_ENTRIES)]
        return torch.cat([vectors.square().sum(1, keepdim=True).sqrt(), sampled], 1)

    def properties(self, summaries: torch.Tensor) -> dict[str, torch.Tensor]:
        # Rounding hides the error in a length that was normalised to 1.
        return {"length of the vector": summaries[:, 0].log().round(decimals=2).exp()}
