"""The one engine behind `watch` and the scheduled check.

What it finds depends on the examples' order alone, and not on how they are divided among calls.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from layerwatch.activations.network import Network
from layerwatch.detectors.accuracy.estimate import AccuracyEstimate
from layerwatch.detectors.accuracy.judge import hear
from layerwatch.detectors.changes.measures import GROUPS, TOKENS
from layerwatch.detectors.estimates import estimate_accuracy, estimates
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.repeats import REPEATS, RecentInputs, RepeatFilter
from layerwatch.detectors.result import Alarm, Result
from layerwatch.detectors.stream.aftermath import ShiftFollower
from layerwatch.detectors.stream.sequential_test import Guarantee, SequentialTest, Stretch
from layerwatch.detectors.stream.state import Aftermath, Episode, StreamState
from layerwatch.detectors.suspects import Suspects
from layerwatch.detectors.verdict import differences, findings, frozen_findings
from layerwatch.inputs.batch import Batch, join
from layerwatch.statistics.sequential import ShiryaevRoberts

_RECENT = 1000
_KEPT = ("evidence", "correctness", "likeliest", "cluster", TOKENS, *GROUPS)
# In examples that counted: how often the length of runs is learnt, and a known shift confirmed.
_REVIEW, _CONFIRMATION = 512, 128
_FORGETTING = 0.9
_SHORTEST_CALM, _CALM_WAITS = 400, 4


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
        self._follower = ShiftFollower(self.test)
        self._repeats = RepeatFilter(fitted.calibration.repeats, state.inputs)
        # The filter holds the recent inputs, in a form that is quick to change.
        self.state = replace(state, inputs=RecentInputs())
        self._sums = state.sums or ShiryaevRoberts.empty(self.test.bets, state.examples)

    def snapshot(self) -> StreamState:
        """The whole state, to resume from, without the words of the users' requests."""
        state = replace(self.state, sums=self._sums, inputs=self._repeats.state)
        episode = state.episode and replace(
            state.episode, readings=_wordless(state.episode.readings)
        )
        return replace(state, recent=state.recent and _wordless(state.recent), episode=episode)

    @property
    def nearness(self) -> float:
        """From 0 to 1: how near an alarm is, on a logarithmic scale."""
        level = self._sums.level(self.test.bets) / math.log(self.test.guarantee.false_alarm_every)
        return 1.0 if self.state.episode else min(1.0, max(0.0, level))

    def _update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def _restart(self, position: int) -> None:
        self._sums = ShiryaevRoberts.empty(self.test.bets, position)

    def reset(self) -> None:
        self._restart(self.state.examples)
        self._update(recent=None, suspects=Suspects(), episode=None, aftermath=None)

    def count(self, examples: int) -> int:
        """Count examples that have passed, read or not, and give the first one's position."""
        self._update(examples=self.state.examples + examples)
        return self.state.examples - examples

    def add(self, readings: Batch, inputs: Sequence[Batch]) -> list[Alarm]:
        """Take readings at rising positions, and give their alarms. Suspects are from `inputs`."""
        state, rows = self.state, readings.rows
        counted, frozen = self._repeats(readings.tensors["prints"], rows, state.read)
        spans = rows.diff(prepend=torch.tensor([state.last_read]))[counted]
        readings = Batch({key: one for key, one in readings.tensors.items() if key in _KEPT}, rows)
        new = readings.take(counted)
        past = new if state.recent is None else join([state.recent, new])
        episodes = []
        for sums, end in self._walk(past, spans):
            since = past.take((past.rows >= self._onset(sums)) & (past.rows <= end))
            episodes.append(Episode(sums, since, self._suspects(since, inputs)))
        for began, at in frozen:
            sums = replace(ShiryaevRoberts.empty(self.test.bets, began), last=at)
            stuck = readings.take(rows == at)
            episodes.append(Episode(sums, stuck, self._suspects(stuck, inputs, False), frozen=True))
        episodes.sort(key=lambda one: one.sums.last)
        # A frozen source is reported, but does not take the place of a shift that goes on.
        lasting = [one for one in episodes if not (one.frozen and self.state.aftermath)]
        rising = past.take(
            (past.rows >= self._sums.onset(self.test.bets)) & (not self.state.aftermath)
        )
        self._update(
            read=state.read + len(rows),
            last_read=int(rows[-1]),
            recent=past.take(slice(-_RECENT, None)) if len(past) else None,
            suspects=self._suspects(rising, inputs),
            alarms=state.alarms + len(episodes),
            episode=lasting[-1] if lasting else state.episode,
        )
        return [self._alarm(one) for one in episodes]

    def _walk(self, past: Batch, spans: torch.Tensor) -> list[tuple[ShiryaevRoberts, float]]:
        """Test the last examples of `past`. Gives each new shift's sums, and where it ended."""
        found: list[tuple[ShiryaevRoberts, float]] = []
        start = first = len(past) - len(spans)
        while start < len(past):
            shift, counted = self.state.aftermath, self.state.counted
            review = min(_REVIEW, max(16, 1 << counted.bit_length()))
            step = min(review, _CONFIRMATION) if shift else review
            part = past.take(slice(start, start + step - counted % step))
            length = max(self.state.run_length, self.test.run_length)
            stretch = Stretch(
                part.tensors["evidence"], part.rows, spans[start - first :][: len(part)], length
            )
            if shift:
                used, crossed = self._follow(shift, stretch), False
                if found and not self.state.aftermath:
                    found[-1] = found[-1][0], shift.confirmed
            else:
                self._sums, used, crossed = self.test.advance(self._sums, stretch)
            start, counted = start + used, counted + used
            self._update(counted=counted)
            if crossed or (used and counted % review == 0):
                self._learn_runs(past.take(slice(max(0, start - _RECENT), start)))
            if self.state.run_length > 2 * length:  # The evidence so far was that of a few runs.
                self._sums = self._sums.tempered(length / self.state.run_length)
            elif crossed:
                found.append((self._sums, math.inf))
                at = self._sums.last
                self._update(aftermath=Aftermath(at, at - self._onset(self._sums)))
        return found

    def _follow(self, shift: Aftermath, stretch: Stretch) -> int:
        """A shift is over once it changes, or once the test no longer confirms it."""
        if shift.since is None and self.state.counted % _CONFIRMATION == 0:
            shift = replace(shift, since=int(stretch.positions[0]))
            self._restart(int(stretch.positions[0]))
        if shift.since is not None:
            deadline = shift.since + max(_SHORTEST_CALM, _CALM_WAITS * shift.wait)
            stretch = stretch.first(int((stretch.positions <= deadline).sum()))
            if not len(stretch.positions):
                self._update(aftermath=None)
                return 0
        after, used = self._follower.follow(shift, stretch)
        if after is None:
            self._restart(int(stretch.positions[used - 1]) + 1)
        elif shift.since is not None:
            self._sums, _, crossed = self.test.advance(self._sums, stretch.first(used))
            if crossed:
                wait = max(shift.wait, self._sums.last - shift.since)
                after = replace(after, confirmed=self._sums.last, wait=wait, since=None)
        self._update(aftermath=after)
        return used

    def _learn_runs(self, recent: Batch) -> None:
        spacing = float(recent.rows.diff().median()) if len(recent) > 1 else 1
        length = self._fitted.calibration.traffic_run_length(
            recent.tensors["evidence"], None, spacing
        )
        self._update(run_length=max(length, _FORGETTING * self.state.run_length))

    def _onset(self, sums: ShiryaevRoberts) -> int:
        return min(sums.onset(self.test.bets), sums.last)

    def _suspects(self, readings: Batch, inputs: Sequence[Batch], earlier: bool = True) -> Suspects:
        if not len(readings):
            return Suspects()
        suspects = self.state.suspects.since(int(readings.rows[0])) if earlier else Suspects()
        for batch in inputs:
            if (wanted := torch.isin(batch.rows, readings.rows)).any():
                some = batch if batch.in_pieces else batch.take(wanted)
                evidence = readings.tensors["evidence"][
                    torch.searchsorted(readings.rows, some.rows)
                ]
                suspects = suspects.add(self._fitted.scores(evidence), some, evidence)
        return suspects

    def alarm(self) -> Alarm | None:
        """The latest alarm since the last reset."""
        return self._alarm(self.state.episode) if self.state.episode else None

    def _alarm(self, episode: Episode) -> Alarm:
        facts = self._findings(episode.readings, episode.suspects, True)
        at, began = episode.sums.last, self._onset(episode.sums)
        facts |= frozen_findings(at + 1 - began) if episode.frozen else {}
        return Alarm(**facts, at=at, began=began)

    def reconsidered(
        self, alarm: Alarm, network: Network, readings: Batch, inputs: Sequence[Batch]
    ) -> Alarm:
        """With what the shift's whole `readings` say, and the estimates that a judge gives."""
        if alarm.resembles == REPEATS:
            return alarm
        fitted, independent = self._fitted, min(len(readings), alarm.independent)
        found = differences(fitted, True, readings, independent, self._tokenizer)
        if heard := hear(network, fitted, readings, inputs):
            found |= estimates(fitted, True, readings, independent, self._tolerance, heard)
        return replace(alarm, **found)

    def describe(self, readings: Batch, shifted: bool) -> Result:
        """The record of examples that raised no alarm of their own. They keep no inputs."""
        counted = self._fitted.calibration.repeats.counted(readings.tensors["prints"])
        some = readings.take(counted) if counted.any() else readings
        return Result(**self._findings(some, Suspects(), shifted))

    def _findings(self, readings: Batch, suspects: Suspects, shifted: bool) -> dict[str, Any]:
        fitted, evidence = self._fitted, readings.tensors["evidence"]
        explanation = fitted.aggregator.explain(fitted.calibration, evidence)
        found = findings(fitted, shifted, explanation, suspects, self._tokenizer)
        runs = int(readings.rows[-1] + 1 - readings.rows[0]) / max(
            self.state.run_length, self.test.run_length
        )
        independent = min(len(readings), math.ceil(runs))
        found |= estimates(fitted, shifted, readings, independent, self._tolerance)
        found |= differences(fitted, shifted, readings, independent, self._tokenizer)
        return found | {"scores": fitted.scores(evidence).numpy(), "independent": independent}

    def accuracy(self) -> AccuracyEstimate | None:
        """On the recent examples; after an alarm, on those of them since the shift began."""
        recent, episode = self.state.recent, self.state.episode
        if recent is None:
            return None
        shifted = episode is not None and not episode.frozen
        since = (
            recent.take(recent.rows >= episode.readings.rows[0]) if episode and shifted else recent
        )
        return estimate_accuracy(self._fitted, shifted, since, self._tolerance)


def _wordless(readings: Batch) -> Batch:
    blank = {key: torch.full_like(x, -1) for key, x in readings.tensors.items() if key == TOKENS}
    return replace(readings, tensors=readings.tensors | blank)
