"""The one engine behind `watch` and the scheduled check: a sequential test, and its recent past."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch

from layerwatch.detectors.accuracy.estimate import AccuracyEstimate
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.result import Alarm, Result
from layerwatch.detectors.stream.sequential_test import Guarantee, SequentialTest
from layerwatch.detectors.suspects import Suspects
from layerwatch.detectors.verdict import findings
from layerwatch.inputs.batch import Batch, join
from layerwatch.statistics.sequential import ShiryaevRoberts

_RECENT = 1000


@dataclass(frozen=True)
class StreamState:
    """`recent` holds the latest examples that were read; `at_alarm`, those from the onset on.

    A monitor notes its `detector` and `guarantee`, so that it resumes under no others.
    """

    detector: str | None = None
    guarantee: Guarantee | None = None
    sums: ShiryaevRoberts | None = None
    examples: int = 0
    read: int = 0
    alarms: int = 0
    recent: Batch | None = None
    suspects: Suspects = Suspects()
    at_alarm: Batch | None = None


class StreamEngine:
    """Not safe between threads; a `Monitor` guards it."""

    def __init__(
        self,
        fitted: FittedDetector,
        guarantee: Guarantee,
        state: StreamState,
        tolerance: float,
        tokenizer: Any,
    ) -> None:
        self._fitted, self.test = fitted, SequentialTest(fitted, guarantee)
        self._tolerance, self._tokenizer = tolerance, tokenizer
        self.state = state
        if state.sums is None:
            self.reset()

    @property
    def _sums(self) -> ShiryaevRoberts:
        assert self.state.sums is not None
        return self.state.sums

    @property
    def level(self) -> float:
        return self._sums.level(self.test.bets)

    def reset(self) -> None:
        sums = ShiryaevRoberts.empty(self.test.bets, self.state.examples)
        self.state = replace(self.state, sums=sums, recent=None, suspects=Suspects(), at_alarm=None)

    def count(self, examples: int) -> int:
        """Count examples that have passed, read or not, and give the first one's position."""
        self.state = replace(self.state, examples=self.state.examples + examples)
        return self.state.examples - examples

    def add(self, readings: Batch, inputs: Iterable[Batch]) -> bool:
        """Take readings at rising positions, and say if they alarm. Suspects are from `inputs`."""
        state = self.state
        recent = readings if state.recent is None else join([state.recent, readings])
        state = replace(state, read=state.read + len(readings))
        self.state = replace(state, recent=recent.take(slice(-_RECENT, None)))
        if state.at_alarm is not None:
            return False
        sums, at = self.test.advance(self._sums, readings.tensors["evidence"], readings.rows)
        began = min(sums.onset(self.test.bets), int(recent.rows[-1]) if at is None else at)
        suspects = state.suspects.since(began)
        for batch in inputs:
            if (wanted := (batch.rows >= began) & torch.isin(batch.rows, readings.rows)).any():
                since = batch if batch.in_pieces else batch.take(wanted)
                evidence = readings.tensors["evidence"][
                    torch.searchsorted(readings.rows, since.rows)
                ]
                suspects = suspects.add(self._fitted.scores(evidence), since)
        at_alarm = None if at is None else recent.take(recent.rows >= began)
        alarms = state.alarms + (at is not None)
        self.state = replace(
            self.state, sums=sums, suspects=suspects, at_alarm=at_alarm, alarms=alarms
        )
        return at is not None

    def alarm(self) -> Alarm | None:
        if self.state.at_alarm is None:
            return None
        at, facts = self._sums.last, self._findings(self.state.at_alarm, self.state.suspects, True)
        return Alarm(**facts, at=at, began=min(self._sums.onset(self.test.bets), at))

    def quiet_result(self, readings: Batch, suspects: Suspects) -> Result:
        """The record of examples that raised no alarm."""
        return Result(**self._findings(readings, suspects, False))

    def _findings(self, readings: Batch, suspects: Suspects, shifted: bool) -> dict[str, Any]:
        fitted, evidence = self._fitted, readings.tensors["evidence"]
        told = readings, fitted.aggregator.explain(fitted.calibration, evidence), suspects
        found = findings(fitted, shifted, *told, self._tolerance, self._tokenizer)
        return found | {"scores": fitted.scores(evidence).numpy()}

    def accuracy(self) -> AccuracyEstimate | None:
        """On the recent examples; after an alarm, on those of them since the shift began."""
        recent, alarmed = self.state.recent, self.state.at_alarm
        if recent is None:
            return None
        since = recent if alarmed is None else recent.take(recent.rows >= alarmed.rows[0])
        return self._fitted.estimate_accuracy(since, self._tolerance, alarmed is not None)
