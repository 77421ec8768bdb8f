"""Random choices among rows that do not depend on how the rows were batched."""

import numpy as np
import torch

from layerwatch.inputs.batch import Batch


def uniform_hash(numbers: torch.Tensor, seed: int) -> torch.Tensor:
    """A fixed pseudo-random value in [0, 1) for each whole number (SplitMix64)."""
    state = (numbers.numpy().astype(np.uint64) + (seed * 2**40 + 1) % 2**64) * 0x9E3779B97F4A7C15
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return torch.from_numpy(((state ^ (state >> 31)) >> 11) / 2**53)


class Reservoir:
    """A uniform sample of at most `capacity` rows from a stream of any length.

    Rows are taken or left in whole stretches of `stretch`.
    """

    def __init__(self, capacity: int, seed: int, stretch: int = 1) -> None:
        self._capacity, self._seed, self._stretch = capacity, seed, stretch
        self._batches: list[Batch] = []
        self._count = 0
        self._cut = 1.0

    def add(self, batch: Batch) -> None:
        kept = batch if self._cut == 1 else batch.take(self._tickets(batch.rows) <= self._cut)
        if len(kept):
            self._batches.append(kept)
            self._count += len(kept)
        if self._count > 1.25 * self._capacity:
            self._shrink()

    def sample(self) -> list[Batch]:
        if self._count > self._capacity:
            self._shrink()
        return self._batches

    def _tickets(self, rows: torch.Tensor) -> torch.Tensor:
        return uniform_hash(rows // self._stretch, self._seed)

    def _shrink(self) -> None:
        tickets = self._tickets(torch.cat([batch.rows for batch in self._batches]))
        self._cut = float(tickets.kthvalue(self._capacity).values)
        old, self._batches, self._count = self._batches[::-1], [], 0
        while old:
            self.add(old.pop())
