"""After an alarm, tell when the shift has changed."""

from dataclasses import replace

import torch

from layerwatch.detectors.stream.sequential_test import SequentialTest, Stretch
from layerwatch.detectors.stream.state import Aftermath
from layerwatch.statistics.sequential import Bets, ShiryaevRoberts

_SAMPLE, _LARGEST_SAMPLE = 128, 1024


class ShiftFollower:
    """Holds the stream against the shift's own first examples, in place of clean ones."""

    def __init__(self, test: SequentialTest) -> None:
        self._test = test
        self._bets: tuple[torch.Tensor, Bets] | None = None

    def follow(self, shift: Aftermath, stretch: Stretch) -> tuple[Aftermath | None, int]:
        """None once the stream has left the sample, and how many examples it took to know."""
        if shift.sums is None or shift.sample is None:
            return self._collect(shift, stretch)
        sums, used, crossed = self._test.advance(
            shift.sums, stretch, self._bets_on(shift.sample, stretch)
        )
        return None if crossed else replace(shift, sums=sums), used

    def _collect(self, shift: Aftermath, stretch: Stretch) -> tuple[Aftermath, int]:
        have = stretch.evidence[:0] if shift.sample is None else shift.sample
        wanted = min(_LARGEST_SAMPLE, round(_SAMPLE * stretch.run_length)) - len(have)
        sample = torch.cat([have, stretch.evidence[: max(1, wanted)]])
        if (used := len(sample) - len(have)) < wanted:
            return replace(shift, sample=sample), used
        sums = ShiryaevRoberts.empty(
            self._bets_on(sample, stretch), int(stretch.positions[used - 1]) + 1
        )
        return replace(shift, sample=sample, sums=sums), used

    def _bets_on(self, sample: torch.Tensor, stretch: Stretch) -> Bets:
        if self._bets is None or self._bets[0] is not sample:
            self._bets = sample, self._test.two_sided_bets(sample, stretch.run_length)
        return self._bets[1]
