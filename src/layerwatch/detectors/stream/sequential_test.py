"""The sequential test over a detector's evidence."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.errors import InputError
from layerwatch.statistics.sequential import Bets, ShiryaevRoberts

_STRICTER = 100


@dataclass(frozen=True)
class Guarantee:
    """Clean examples between false alarms. Runs are taken to be at least `block` long."""

    false_alarm_every: float = 100_000
    block: int = 1

    def __post_init__(self) -> None:
        if not 1 < self.false_alarm_every < float("inf"):
            raise InputError(
                f"false_alarm_every counts examples, such as 100_000, not {self.false_alarm_every}."
            )
        if not isinstance(self.block, int) or self.block < 1:
            raise InputError(f"block counts examples, from 1 up, not {self.block}.")


class Stretch(NamedTuple):
    """Examples of a stream: their `positions`, and how many each stands for, read or not."""

    evidence: torch.Tensor
    positions: torch.Tensor
    spans: torch.Tensor
    run_length: float

    def first(self, count: int) -> Stretch:
        return Stretch(
            self.evidence[:count], self.positions[:count], self.spans[:count], self.run_length
        )


class SequentialTest:
    """A detector's bets under a guarantee, and the `sensors` that they need."""

    def __init__(self, fitted: FittedDetector, guarantee: Guarantee) -> None:
        if (plan := fitted.aggregator.for_streams()) is None:
            raise InputError("Watching a stream needs a detector of the default method.")
        self.guarantee, (self.sensors, self._plan), clean = guarantee, plan, fitted.calibration
        self.run_length = max(guarantee.block, clean.run_length)
        self.bets = Bets.fit(clean.without_copies(), self._plan, clean.run_length)

    def two_sided_bets(self, sample: torch.Tensor, run_length: float) -> Bets:
        """Bets that the stream leaves `sample` in any direction."""
        both = {bet._replace(sign=sign): None for bet in self._plan for sign in (1, -1)}
        return Bets.fit(sample, list(both), run_length)

    def advance(
        self, sums: ShiryaevRoberts, stretch: Stretch, bets: Bets | None = None
    ) -> tuple[ShiryaevRoberts, int, bool]:
        """The e-values of a run count as their geometric mean, which Hölder's inequality allows."""
        # Leaving a known shift only repeats a report, so it is held to a stricter rate.
        every = self.guarantee.false_alarm_every * (1 if bets is None else _STRICTER)
        bets, (evidence, positions, spans, length) = bets or self.bets, stretch
        terms = bets(evidence) * (spans / length).clamp_max(1)
        return sums.advance(bets, terms, positions, spans, every)
