"""The clean examples that windows and streams are held against, and the units that they form."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from layerwatch.errors import InputError
from layerwatch.statistics.permutation import count_subsets

T = TypeVar("T")

_MOST_CACHED = 256


@dataclass(frozen=True, eq=False)
class Calibration:
    """The `evidence` of examples that nothing was fitted on, and each one's group.

    `seen` holds the fingerprints of the examples that were fitted on.
    """

    evidence: torch.Tensor
    groups: torch.Tensor | None = None
    seen: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.evidence)

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def derived(self, key: Hashable, derive: Callable[[torch.Tensor], T]) -> T:
        """What an aggregator works out from the evidence alone, which is then kept."""
        if key not in self._cache:
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            self._cache[key] = derive(self.evidence)
        found: T = self._cache[key]
        return found

    def units(
        self, window: torch.Tensor, groups: torch.Tensor | None
    ) -> tuple["Calibration", torch.Tensor]:
        """Both sides as exchangeable rows: the mean of each group, if either has groups.

        A mean of fewer rows is noisier, and would look shifted. So no group gives more rows than
        the typical group of either side has; rows without groups are groups of one.
        """
        if groups is None and self.groups is None:
            return self, window
        codes = [
            (torch.arange(len(rows)) if names is None else names).unique(return_inverse=True)[1]
            for rows, names in ((self.evidence, self.groups), (window, groups))
        ]
        most = min(int(one.bincount().median()) for one in codes)
        return Calibration(_means(self.evidence, codes[0], most)), _means(window, codes[1], most)

    def independent(self) -> torch.Tensor:
        """A group's examples are alike, so it counts for one of them, chosen at random."""
        if self.groups is None:
            return self.evidence
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        chosen = dict(zip(self.groups[order].tolist(), order.tolist(), strict=True))
        return self.evidence[list(chosen.values())]

    def replace_seen(self, window: torch.Tensor, prints: torch.Tensor) -> torch.Tensor:
        """Examples that were fitted on score better than fresh ones, and would look shifted.

        So a calibration example stands in for each. Further copies do count.
        """
        first = torch.from_numpy(np.unique(prints.numpy(), return_index=True)[1])
        rows = first[torch.isin(prints[first], self.seen)]
        stand_ins = torch.linspace(0, len(self) - 1, len(rows)).long()
        return window.index_copy(0, rows, self.evidence[stand_ins])

    def require_reachable(self, alpha: float, size: int) -> None:
        """Refuse a test that could never alarm."""
        needed = math.ceil(1 / alpha)
        if (ways := count_subsets(len(self) + size, size, needed)) < needed:
            raise InputError(
                f"alpha = {alpha:g} cannot be reached: a window of {size} against {len(self)} "
                f"calibration examples or groups gives no p-value below 1/{ways}. "
                "Use a larger reference or window, or a larger alpha."
            )


def _means(rows: torch.Tensor, codes: torch.Tensor, most: int) -> torch.Tensor:
    sizes, order = codes.bincount(), codes.argsort(stable=True)
    place = torch.arange(len(codes)) - (sizes.cumsum(0) - sizes)[codes[order]]
    used = order[place < most]
    # Double precision gives a group of equal rows exactly their value.
    sums = rows.new_zeros(len(sizes), rows.shape[1], dtype=torch.float64)
    sums.index_add_(0, codes[used], rows[used].double())
    return (sums / sizes.clamp_max(most)[:, None]).float()
