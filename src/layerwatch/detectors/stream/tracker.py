"""Follow a stream's sensors: the test's sums, and enough of the recent past to explain an alarm."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from layerwatch.activations.batch import Batch, join
from layerwatch.activations.channel_summaries import INPUT
from layerwatch.detectors.accuracy.estimate import AccuracyEstimate
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.previews import preview
from layerwatch.detectors.stream.alarm import Alarm
from layerwatch.detectors.stream.sequential_test import Guarantee, SequentialTest
from layerwatch.errors import InputError
from layerwatch.files.archive import digest, storable
from layerwatch.statistics.sequential import Sums

_RECENT = 1000
_SUSPECTS = 12


@storable
@dataclass(frozen=True)
class StreamState:
    """`recent` holds the latest examples that were read; `at_alarm`, those from the onset on."""

    detector: str
    guarantee: Guarantee
    sums: Sums
    examples: int = 0
    read: int = 0
    alarms: int = 0
    recent: Batch | None = None
    suspects: tuple[tuple[float, Batch], ...] = ()
    at_alarm: Batch | None = None


class Tracker:
    """Not safe between threads; a `Monitor` guards it."""

    def __init__(
        self, fitted: FittedDetector, guarantee: Guarantee, state: StreamState | None = None
    ) -> None:
        self._fitted, self._test = fitted, SequentialTest(fitted.aggregator, guarantee)
        identity = digest("", [fitted.aggregator.calibration])
        self.state = state or StreamState(identity, guarantee, Sums.empty(self._test.bets))
        if self.state.detector != identity:
            raise InputError("The saved state belongs to another detector.")
        if self.state.guarantee != guarantee:
            raise InputError(f"The state was saved under {self.state.guarantee}, not {guarantee}.")

    @property
    def level(self) -> float:
        return self.state.sums.level(self._test.bets)

    def reset(self) -> None:
        sums = Sums.empty(self._test.bets, self.state.examples)
        self.state = replace(self.state, sums=sums, recent=None, suspects=(), at_alarm=None)

    def add(self, readings: Batch, inputs: list[Batch]) -> bool:
        """Take `evidence` and `right` (the chance of a right answer), and say if they alarm."""
        state = self.state
        recent = readings if state.recent is None else join([state.recent, readings])
        state = replace(state, read=state.read + len(readings))
        self.state = replace(state, recent=recent.take(slice(-_RECENT, None)))
        if state.at_alarm is not None:
            return False
        evidence = readings.tensors["evidence"]
        sums, at = self._test.advance(state.sums, evidence, readings.rows)
        began = min(sums.onset(self._test.bets), int(recent.rows[-1]) if at is None else at)
        suspects = [one for one in state.suspects if one[1].rows >= began]
        suspects += self._most_suspect(readings, inputs, began)
        self.state = replace(
            self.state,
            sums=sums,
            suspects=tuple(sorted(suspects, key=lambda one: -one[0])[:_SUSPECTS]),
            at_alarm=None if at is None else recent.take(recent.rows >= began),
            alarms=state.alarms + (at is not None),
        )
        return at is not None

    def _most_suspect(
        self, readings: Batch, inputs: list[Batch], began: int
    ) -> list[tuple[float, Batch]]:
        since = readings.take(readings.rows >= began)
        if not len(since) or not inputs:
            return []
        scores = self._fitted.aggregator.scores(since.tensors["evidence"])
        best = scores.topk(min(_SUSPECTS, len(scores)))
        score_of = dict(zip(since.rows[best.indices].tolist(), best.values.tolist(), strict=True))
        return [
            (score_of[row], batch.take(torch.tensor([at])))
            for batch in inputs
            for at, row in enumerate(batch.rows.tolist())
            if row in score_of
        ]

    def alarm(self, tolerance: float, tokenizer: Any = None) -> Alarm | None:
        state = self.state
        if state.at_alarm is None:
            return None
        explanation = self._fitted.aggregator.explain(state.at_alarm.tensors["evidence"])
        examples = [example for _, example in state.suspects]
        return Alarm(
            at=state.sums.last,
            began=min(state.sums.onset(self._test.bets), state.sums.last),
            layers={name: value for name, value in explanation.sources.items() if name != INPUT},
            input_evidence=explanation.sources.get(INPUT),
            resembles=explanation.resembles,
            suspects=[int(example.rows) for example in examples],
            accuracy=self._accuracy_of(state.at_alarm, tolerance),
            previews=[preview(one, self._fitted.form, tokenizer) for one in examples],
        )

    def accuracy(self, tolerance: float) -> AccuracyEstimate | None:
        """On the recent examples; after an alarm, on those of them since the shift began."""
        recent, alarmed = self.state.recent, self.state.at_alarm
        if recent is None:
            return None
        since = recent if alarmed is None else recent.take(recent.rows >= alarmed.rows[0])
        return self._accuracy_of(since, tolerance)

    def _accuracy_of(self, readings: Batch, tolerance: float) -> AccuracyEstimate | None:
        if (estimator := self._fitted.accuracy) is None:
            return None
        shifted = self.state.at_alarm is not None
        return estimator.estimate(readings.tensors["right"], tolerance, shifted)
