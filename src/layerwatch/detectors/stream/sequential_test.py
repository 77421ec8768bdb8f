"""The sequential test over a detector's evidence."""

from dataclasses import dataclass

import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.errors import InputError
from layerwatch.statistics.sequential import Bets, ShiryaevRoberts


@dataclass(frozen=True)
class Guarantee:
    """Clean examples between false alarms, if those `block` or more apart are independent."""

    false_alarm_every: float = 100_000
    block: int = 1

    def __post_init__(self) -> None:
        if not 1 < self.false_alarm_every < float("inf"):
            raise InputError(
                f"false_alarm_every counts examples, such as 100_000, not {self.false_alarm_every}."
            )
        if not isinstance(self.block, int) or self.block < 1:
            raise InputError(f"block counts examples, from 1 up, not {self.block}.")


class SequentialTest:
    """A detector's bets under a guarantee, and the `sensors` that they need."""

    def __init__(self, fitted: FittedDetector, guarantee: Guarantee) -> None:
        if (plan := fitted.aggregator.for_streams()) is None:
            raise InputError("Watching a stream needs a detector of the default method.")
        self.guarantee, self.sensors = guarantee, plan[0]
        self.bets = Bets.fit(fitted.calibration.independent(), plan[1])

    def advance(
        self, sums: ShiryaevRoberts, evidence: torch.Tensor, positions: torch.Tensor
    ) -> tuple[ShiryaevRoberts, int | None]:
        every, block = self.guarantee.false_alarm_every, self.guarantee.block
        return sums.advance(self.bets, evidence, positions, every, block)
