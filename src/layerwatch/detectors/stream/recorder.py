"""Write a monitor's stream into a history, period by period."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace

from layerwatch.activations.sampling import Reservoir
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.records import period_record
from layerwatch.detectors.result import Alarm, Result
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.files.locations import Location
from layerwatch.inputs.batch import Batch, join
from layerwatch.storage.journal import Journal, now

_SAMPLED = 1000
# While the history cannot be written, so many periods wait in memory.
_MOST_WAITING = 1000


@dataclass
class _Period:
    first: int
    opened: float = field(default_factory=time.monotonic)
    sample: Reservoir = field(default_factory=lambda: Reservoir(_SAMPLED, seed=0))


class Recorder:
    """A period ends after so many `seconds`, at an alarm, and when the monitor closes.

    `add` and `end_period` need the monitor's lock. `write` waits for the disk, and does not.
    """

    def __init__(
        self, folder: Location, seconds: float, fitted: FittedDetector, engine: StreamEngine
    ) -> None:
        self._folder, self._seconds, self._fitted, self._engine = folder, seconds, fitted, engine
        self._ended: deque[tuple[Result, int, float, str]] = deque(maxlen=_MOST_WAITING)
        self.restart()

    def restart(self) -> None:
        """Forget what has passed, as a forked worker must."""
        self._period = _Period(self._engine.state.examples)
        self._ended.clear()
        self._continued_until = -1  # The last position at which a known shift was confirmed.

    def add(self, readings: Batch, alarms: list[Alarm]) -> None:
        """`readings` have the sensors' `values` too."""
        self._period.sample.add(readings)
        for alarm in alarms:
            self._end(alarm.began, None, self._period.first < self._continued_until)
            self._end(self._engine.state.examples if alarm is alarms[-1] else alarm.at + 1, alarm)
        if self._engine.state.aftermath:
            self._continued_until = self._engine.state.aftermath.confirmed

    def end_period(self, at_once: bool = False) -> None:
        if at_once or time.monotonic() - self._period.opened >= self._seconds:
            state = self._engine.state
            self._end(
                state.examples,
                None,
                self._period.first < self._continued_until or bool(state.aftermath),
            )

    def _end(self, end: int, alarm: Alarm | None, goes_on: bool = True) -> None:
        period, sample = self._period, self._period.sample.sample()
        if not sample or end <= period.first:
            self._period.opened = time.monotonic()
            return
        readings = join(sample).in_order()
        own, later = readings.take(readings.rows < end), readings.take(readings.rows >= end)
        self._period = _Period(end if len(own) else period.first)
        self._period.sample.add(later)
        if len(own):
            scale, result = self._fitted.effect_scale, alarm or self._engine.describe(own, goes_on)
            result = replace(
                result, effect=scale.effect(scale.sums(own.tensors["values"]), len(own))
            )
            nearness = self._engine.nearness * (not self._engine.state.episode)
            self._ended.append((result, end - period.first, nearness, now()))

    def write(self) -> None:
        """A period that cannot be written now is tried again by the next call."""
        journal = Journal(self._folder / "checks")
        while self._ended:
            result, examples, nearness, ended = self._ended[0]
            record, files = period_record(result, examples, nearness)
            for name, content in files.items():
                (self._folder / name).write(content)
            entry = None
            while entry is None:
                last = journal.last() or {}
                with suppress(FileExistsError):  # Another worker was quicker.
                    carried = {"version": None, "retrain": False, "state": last.get("state")}
                    entry = journal.append(last, period=ended, **record, **carried)
            self._ended.popleft()
