"""The sequential test over the default method's evidence."""

from dataclasses import dataclass

import torch

from layerwatch.activations.channel_summaries import CLASSES, INPUT
from layerwatch.detectors.default.aggregator import PermutationTest
from layerwatch.detectors.method import Aggregator
from layerwatch.errors import InputError
from layerwatch.files.archive import storable
from layerwatch.statistics.sequential import Alternative, Bets, Sums

_OF_SCORES = ((1, 0.25), (1, 0.5), (1, 1), (0.95, 2), (0.9, 4), (0.4, 3), (0.1, 2), (0.1, 4))
_OF_COORDINATES = ((1, 0.35), (1, 1))
_LEADING_COORDINATES = {INPUT: 24, CLASSES: 16}
_OF_EACH_LAYER = 3


@storable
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
    """Bets that some odds or distance rises, or that a leading coordinate moves either way."""

    def __init__(self, aggregator: Aggregator, guarantee: Guarantee) -> None:
        if not isinstance(aggregator, PermutationTest):
            raise InputError("Watching a stream needs a detector of the default method.")
        self.guarantee, scorer = guarantee, aggregator.scorer
        start = scores = scorer.odds_width + len(scorer.measured)
        leading: list[int] = []
        for name, width in scorer.coordinate_widths.items():
            leading += range(
                start, start + min(width, _LEADING_COORDINATES.get(name, _OF_EACH_LAYER))
            )
            start += width
        self._columns = torch.tensor([*range(scores), *leading, *leading])
        self._signs = torch.tensor([1] * (scores + len(leading)) + [-1] * len(leading))
        any_odds = min(1, scorer.odds_width)
        bets = [
            *_spread(range(any_odds), _OF_SCORES, 0.3),
            *_spread(range(any_odds, scorer.odds_width), _OF_SCORES, 0.3),
            *_spread(range(scorer.odds_width, scores), _OF_SCORES, 0.3),
            *_spread(range(scores, len(self._columns)), _OF_COORDINATES, 0.1),
        ]
        self.bets = Bets.fit(self._scores(_independent(aggregator)), bets)

    def advance(
        self, sums: Sums, evidence: torch.Tensor, positions: torch.Tensor
    ) -> tuple[Sums, int | None]:
        every, block = self.guarantee.false_alarm_every, self.guarantee.block
        return sums.advance(self.bets, self._scores(evidence), positions, every, block)

    def _scores(self, evidence: torch.Tensor) -> torch.Tensor:
        return evidence[:, self._columns] * self._signs


def _spread(
    columns: range, alternatives: tuple[Alternative, ...], weight: float
) -> list[tuple[int, Alternative, float]]:
    pairs = [(column, alternative) for column in columns for alternative in alternatives]
    return [(*pair, weight / len(pairs)) for pair in pairs]


def _independent(aggregator: PermutationTest) -> torch.Tensor:
    """A group's examples are alike, so it counts for one of them, chosen at random."""
    if aggregator.groups is None:
        return aggregator.calibration
    order = torch.randperm(len(aggregator.groups), generator=torch.Generator().manual_seed(0))
    chosen = dict(zip(aggregator.groups[order].tolist(), order.tolist(), strict=True))
    return aggregator.calibration[list(chosen.values())]
