"""Cluster directions."""

import torch
from torch.nn import functional

_MOST_CLUSTERS, _ROUNDS = 12, 10


def spherical_k_means(directions: torch.Tensor) -> torch.Tensor:
    """A few centres, which start at rows that are spread over all."""
    count = min(_MOST_CLUSTERS, max(2, len(directions) // 16))
    centres = directions[torch.linspace(0, len(directions) - 1, count).long()]
    for _ in range(_ROUNDS):
        nearest = (directions @ centres.T).argmax(1)
        centres = functional.normalize(centres.index_add(0, nearest, directions), eps=0.1)
    return centres
