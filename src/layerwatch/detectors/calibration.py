"""The clean examples that windows and streams are held against, and the units that they form."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from layerwatch.detectors.copies import first_copies
from layerwatch.detectors.repeats import RepeatRates
from layerwatch.errors import InputError
from layerwatch.statistics.dependence import Axes, run_length, without_a_change
from layerwatch.statistics.permutation import count_subsets, permuted_sums, rotated_sums

# Column sums over the window, which is the last rows, and then over clean stand-ins for it.
Resampler = Callable[[torch.Tensor], torch.Tensor]

_MOST_CACHED = 256
# So many changes in a window are shifts that begin and end, and not the joints of runs.
_CHANGES = 3
_LONGER_RUNS = 3
_SPACING = 2.5
# Beyond this multiple of the calibration set, a window mostly measures the reference's own luck.
_LARGEST_WINDOW, _MOST_CAUTION = 3, 8


class Units(NamedTuple):
    """A window and the calibration set as rows that can be compared, and the window's worth."""

    clean: Calibration
    window: torch.Tensor
    independent: int


@dataclass(frozen=True, eq=False)
class Calibration:
    """The `evidence` of examples that nothing was fitted on, and each one's group.

    `seen` holds the fingerprints of the examples that were fitted on. If `run_length` is above 1,
    the examples are in their order of arrival, and those closer than that belong together.
    """

    evidence: torch.Tensor
    groups: torch.Tensor | None = None
    seen: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    run_length: float = 1.0
    repeats: RepeatRates = field(default_factory=RepeatRates)

    def __len__(self) -> int:
        return len(self.evidence)

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def derived[T](self, key: Hashable, derive: Callable[[torch.Tensor], T]) -> T:
        """What an aggregator works out from the evidence alone, which is then kept."""
        if key not in self._cache:
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            self._cache[key] = derive(self.evidence)
        found: T = self._cache[key]
        return found

    def ordered(self, columns: slice) -> torch.Tensor:
        """Each of those columns as a sorted row."""
        key = "ordered", columns.start, columns.stop
        return self.derived(key, lambda rows: rows[:, columns].T.contiguous().sort().values)

    def traffic_run_length(
        self, evidence: torch.Tensor, answers: torch.Tensor | None = None, spacing: float = 1
    ) -> float:
        """The length of runs that traffic shows in its own order, whether or not it has shifted.

        It is the calibration set's own, unless the traffic's runs are clearly longer.
        """
        changes = min(_CHANGES, 1 + len(evidence) // 64)
        points = without_a_change(self.derived("axes", Axes.of)(evidence))
        length = run_length(points, changes, answers) * spacing
        longer = self.run_length == 1 or length > _LONGER_RUNS * self.run_length
        return length if longer and length > spacing else self.run_length

    def units(
        self,
        window: torch.Tensor,
        groups: torch.Tensor | None,
        answers: torch.Tensor | None,
        follow_runs: bool,
    ) -> Units:
        """Runs that the calibration set has too are left to its resampler.

        Of longer runs, or of any against a shuffled reference, only distant examples are kept.
        """
        in_runs = follow_runs and self.run_length > 1
        if groups is not None and (self.groups is not None or not in_runs):
            return self._group_means(window, groups)
        if groups is not None:
            window = window[groups.argsort(stable=True)]
        length = self.traffic_run_length(window, answers) if follow_runs else 1
        independent = math.ceil(len(window) / max(length, self.run_length))
        if length > self.run_length:
            stride = min(len(window), math.ceil(_SPACING * length / self.run_length))
            window = window[(len(window) - 1) % stride // 2 :: stride]
        if self.groups is not None and not in_runs:
            return self._group_means(window, torch.arange(len(window)))
        return Units(self, window, independent)

    def _group_means(self, window: torch.Tensor, groups: torch.Tensor) -> Units:
        """A mean of fewer rows is noisier, and would look shifted. So each group is cut to the size
        of a group of the other side, which gives both sides the same law of sizes.
        """
        own = torch.arange(len(self)) if self.groups is None else self.groups
        ours, theirs = (names.unique(return_inverse=True)[1] for names in (own, groups))
        clean = Calibration(_means(self.evidence, ours, theirs.bincount()))
        return Units(clean, means := _means(window, theirs, ours.bincount()), len(means))

    def resampler(self, size: int, draws: int, seed: int) -> Resampler:
        if self.run_length > 1:
            return partial(rotated_sums, size=size, draws=draws, run_length=self.run_length)
        return partial(permuted_sums, size=size, draws=draws, seed=seed)

    def worst_of_runs(self, scores: torch.Tensor) -> torch.Tensor:
        length = round(self.run_length)
        return (
            functional.max_pool1d(scores[None], length, ceil_mode=True)[0]
            if len(scores) > length
            else scores.amax(0, True)
        )

    def is_outnumbered(self, size: int) -> bool:
        """Whether a window is so large that the luck of the reference could decide."""
        return size > _LARGEST_WINDOW * len(self)

    def cautious(self, p_value: float, size: int) -> float:
        """Allow for what so small a reference, or one of so few runs, cannot know."""
        ratio = size / len(self)
        # Stretches overlap, so a long window meets few distinct ones, and luck decides sooner.
        factor = (
            min(3, 1 + 4 * ratio + min(0.5, size / self.run_length / 10))
            if self.run_length > 1
            else 1
        )
        factor = min(_MOST_CAUTION, max(factor, ratio / _LARGEST_WINDOW))
        return min(1, factor * p_value + self._least_p_value(size))

    def _least_p_value(self, size: int) -> float:
        """A window may be one odd run, which is as likely as any one of the calibration set's."""
        if self.run_length == 1:
            return 0
        return self.run_length / (len(self) + size) * self.run_length / (self.run_length + size)

    def limits(self, alpha: float, size: int) -> list[str]:
        """Why the answer for a window of this size is more cautious than alpha asks."""
        found = []
        if self.is_outnumbered(size):
            found.append(
                f"The window is {size / len(self):.1f} times the calibration set, so the luck of "
                "the reference could decide. The p-value allows for that; a larger one sees more."
            )
        if self._least_p_value(size) > alpha / 2:
            found.append(
                f"Examples come in runs of about {self.run_length:.0f}, and the calibration set "
                f"has only {len(self) / self.run_length:.0f} of them. The p-value allows for that, "
                "so a shift may go unseen; use a longer reference."
            )
        return found

    def without_copies(self) -> torch.Tensor:
        """A scattered group counts for one of its examples, chosen at random. Runs stay whole."""
        if self.groups is None or self.run_length > 1:
            return self.evidence
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        chosen = dict(zip(self.groups[order].tolist(), order.tolist(), strict=True))
        return self.evidence[list(chosen.values())]

    def replace_seen(self, window: torch.Tensor, prints: torch.Tensor) -> torch.Tensor:
        """Examples that were fitted on score better than fresh ones, and would look shifted.

        So a calibration example stands in for each, and in runs a stretch for a stretch.
        """
        rows = (first_copies(prints) & torch.isin(prints, self.seen)).nonzero()[:, 0]
        last = min(len(self), len(rows)) if self.run_length > 1 else len(self)
        stand_ins = torch.linspace(0, last - 1, len(rows)).long()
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


def _means(rows: torch.Tensor, codes: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    sizes, order = codes.bincount(), codes.argsort(stable=True)
    # An even sample of the other side's sizes, dealt without regard to these.
    turns = torch.randperm(len(sizes), generator=torch.Generator().manual_seed(0))
    most = sizes.minimum(others.sort().values[(2 * turns + 1) * len(others) // (2 * len(sizes))])
    place = torch.arange(len(codes)) - (sizes.cumsum(0) - sizes)[codes[order]]
    used = order[place < most[codes[order]]]
    # Double precision gives a group of equal rows exactly their value.
    sums = rows.new_zeros(len(sizes), rows.shape[1], dtype=torch.float64)
    sums.index_add_(0, codes[used], rows[used].double())
    return (sums / most[:, None]).float()
