"""A suite of shifts, and the windows that the protocol draws from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from layerwatch.errors import InputError

CLEAN = "none"


@dataclass(frozen=True)
class Shift:
    """Puts a `version` of the images in place of a share δ of the pool.

    With `knock_out`, half of the pool is replaced and δ is the share of class 0 removed.
    With `only_zero`, the pool is class 0 alone.
    """

    name: str
    version: str
    family: str
    knock_out: bool = False
    only_zero: bool = False


NO_SHIFT = Shift(CLEAN, CLEAN, CLEAN)


@dataclass(frozen=True)
class Suite:
    """Held-out 8-bit images in each shifted version, row for row."""

    versions: dict[str, torch.Tensor]
    labels: torch.Tensor
    shifts: list[Shift]

    def rows(self, version: str, pool: torch.Tensor) -> torch.Tensor:
        """The rows of a version that windows index."""
        return pool

    def windows(self, pool: torch.Tensor, protocol: Protocol, split: int) -> Iterator[Window]:
        return draw_windows(self.shifts, self.labels[pool], protocol, split)


@dataclass(frozen=True)
class Protocol:
    """`windows` counts for each cell and `clean_windows` for all sizes, both over all splits."""

    reference_size: int = 10_000
    splits: int = 5
    windows: int = 30
    clean_windows: int = 2000
    sizes: Sequence[int] = (10, 20, 50, 100, 200, 500, 1000, 10_000)
    deltas: Sequence[float] = (0.1, 0.5, 1.0)
    permutations: int = 399
    seed: int = 1

    def split(self, count: int, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows of one split's reference, and of its test pool."""
        if self.reference_size >= count:
            raise InputError(
                f"reference_size is {self.reference_size}, which leaves no test pool "
                f"among {count} held-out examples."
            )
        order = torch.from_numpy(np.random.default_rng([self.seed, index]).permutation(count))
        return order[: self.reference_size], order[self.reference_size :]


@dataclass(frozen=True)
class Window:
    """Positions in the pool, which of them show the shift's version, and with which of its rows."""

    shift: Shift
    delta: float
    size: int
    positions: torch.Tensor
    shifted: torch.Tensor
    substitutes: torch.Tensor

    @property
    def cell(self) -> tuple[str, float, int]:
        return self.shift.name, self.delta, self.size

    def rows_of(self, versions: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """This window's rows, from a tensor over the pool for each version."""
        rows = versions[CLEAN].index_select(0, self.positions)
        rows[self.shifted] = versions[self.shift.version].index_select(0, self.substitutes)
        return rows


def shifted_pool(
    shift: Shift, delta: float, labels: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The positions that stay in the pool, and which of them are replaced."""
    zeros = np.flatnonzero(labels == 0)
    positions = zeros if shift.only_zero else np.arange(len(labels))
    share = 0.5 if shift.knock_out else delta
    replaced = generator.permutation(len(positions)) < round(share * len(positions))
    if shift.knock_out:
        removed = generator.choice(zeros, round(delta * len(zeros)), replace=False)
        return np.delete(positions, removed), np.delete(replaced, removed)
    return positions, replaced


def draw_windows(
    shifts: list[Shift], labels: torch.Tensor, protocol: Protocol, split: int
) -> Iterator[Window]:
    """One split's windows, size by size. A size beyond the pool gives the whole pool, once."""
    generator = np.random.default_rng([protocol.seed, split, 1])
    cells = [(NO_SHIFT, 0.0)]
    cells += [(shift, delta) for shift in shifts for delta in protocol.deltas]
    pools = [shifted_pool(shift, delta, labels.numpy(), generator) for shift, delta in cells]
    drawn_sizes = max(1, sum(size < len(labels) for size in protocol.sizes))
    for size in protocol.sizes:
        for (shift, delta), (positions, replaced) in zip(cells, pools, strict=True):
            wanted = protocol.clean_windows / drawn_sizes if delta == 0 else protocol.windows
            repeats = int(np.ceil(wanted / protocol.splits)) if size < len(positions) else 1
            for _ in range(repeats if len(positions) else 0):
                chosen = generator.choice(len(positions), min(size, len(positions)), replace=False)
                rows, shifted = torch.tensor(positions[chosen]), torch.tensor(replaced[chosen])
                yield Window(shift, delta, size, rows, shifted, rows[shifted])


def sample_images(suite: Suite, count: int = 6) -> dict[str, np.ndarray]:
    """A few images of each shift at its fullest, as (N, H, W, C)."""
    samples = {}
    for shift in (NO_SHIFT, *suite.shifts):
        positions, _ = shifted_pool(shift, 1, suite.labels.numpy(), np.random.default_rng(0))
        images = suite.versions[shift.version][positions[:count]]
        samples[shift.name] = images.permute(0, 2, 3, 1).numpy()
    return samples
