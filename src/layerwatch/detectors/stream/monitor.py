"""Watch the user's own inference for a shift."""

import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from layerwatch.activations.batch import Batch, join
from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.identity import edit_marks
from layerwatch.activations.network import Network
from layerwatch.activations.riding import Ride, Rider, moments_of
from layerwatch.activations.sensors import require_finite
from layerwatch.detectors.accuracy.estimate import AccuracyEstimate, require_tolerance
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.stream.alarm import Alarm
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.stream.tracker import StreamState, Tracker
from layerwatch.errors import InputError
from layerwatch.files.archive import load_archive, save_archive
from layerwatch.files.atomic import StrPath

logger = logging.getLogger(__name__)

_PENDING_BATCHES = 16
_PENDING_VALUES = 2**24
_IDLE_SECONDS = 0.5


class Monitor:
    """Made by `Detector.watch`. It watches until `close`, or the end of its `with` block.

    Batches are judged some at a time; reading any property finishes the pending work.
    """

    def __init__(
        self,
        network: Network,
        fitted: FittedDetector,
        guarantee: Guarantee,
        share: float,
        tolerance: float,
        on_alarm: Callable[[Alarm], Any] | None,
        resume: StrPath | None,
    ) -> None:
        if not 0 < share <= 1:
            raise InputError(f"share is a part of each batch, above 0 and up to 1, not {share}.")
        state = None if resume is None else load_archive(resume)
        if resume is not None and not isinstance(state, StreamState):
            raise InputError(f"{resume} is a Layerwatch file, but not a monitor's state.")
        self._tracker = Tracker(fitted, guarantee, state)
        assert isinstance(sensors := fitted.aggregator.sensors, ChannelSummaries)
        self._network, self._fitted, self._sensors = network, fitted, sensors
        self._tolerance, self._on_alarm = require_tolerance(tolerance), on_alarm
        self._marks = edit_marks(network)
        self._lock = threading.RLock()
        self._pending: list[Ride] = []
        self._pending_values = self._faults = self._deliveries = 0
        self._alarm = self._explain()
        self.last_fault: Exception | None = None
        self._closed = threading.Event()
        rider = Rider(network, fitted.form, sensors, share, self._receive, self._report)
        self._hooks = rider.attach()
        threading.Thread(target=self._finish_when_idle, name="layerwatch", daemon=True).start()

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._hooks.close()
        self._closed.set()
        self._finish()

    @property
    def alarm(self) -> Alarm | None:
        """None until a shift is found. It then stays until `reset`."""
        self._finish()
        return self._alarm

    @property
    def state(self) -> StreamState:
        self._finish()
        return self._tracker.state

    @property
    def examples(self) -> int:
        return self.state.examples

    @property
    def faults(self) -> int:
        """How often something could not be read. `last_fault` says why."""
        self._finish()
        return self._faults

    @property
    def evidence(self) -> float:
        """From 0 to 1: how near an alarm is, on a logarithmic scale."""
        limit = math.log(self.state.guarantee.false_alarm_every)
        return min(1.0, max(0.0, self._tracker.level / limit))

    @property
    def accuracy(self) -> AccuracyEstimate | None:
        """On the last 1,000 examples that were read, or on those since a shift began."""
        self._finish()
        with self._lock:
            return self._tracker.accuracy(self._tolerance)

    @property
    def estimated_accuracy(self) -> float | None:
        return None if (estimate := self.accuracy) is None else estimate.value

    def reset(self) -> None:
        """Forget the alarm and the evidence so far. Examples keep their numbers."""
        self._finish()
        with self._lock:
            self._tracker.reset()
            self._alarm = None

    def save(self, path: StrPath) -> None:
        """Write the state for `watch(resume=path)`. It holds up to 12 suspect inputs."""
        save_archive(path, self.state)

    def export_metrics(self, registry: Any = None, model: str = "model") -> None:
        """Register with a Prometheus registry, or the default one, under the label `model`."""
        from layerwatch.detectors.stream.metrics import export

        export(self, registry, model)

    def _receive(self, ride: Ride) -> None:
        with self._lock:
            self._pending.append(ride)
            self._deliveries += 1
            self._pending_values += ride.inputs[self._fitted.form.main].numel()
            full = len(self._pending) >= _PENDING_BATCHES or self._pending_values >= _PENDING_VALUES
        if full:
            self._finish()

    def _report(self, error: Exception) -> None:
        with self._lock:
            self._faults += 1
            self.last_fault = error
            if self._faults.bit_count() == 1:  # A fault in every batch must not flood the log.
                logger.warning("Fault %d in the monitor: %r", self._faults, error)
            error.__traceback__ = None  # Its frames would keep activations alive.

    def _finish_when_idle(self) -> None:
        seen = 0
        while not self._closed.wait(_IDLE_SECONDS):
            if self._deliveries == seen:
                self._finish()
            seen = self._deliveries

    def _finish(self) -> None:
        raised = None
        with self._lock:
            rides, self._pending, self._pending_values = self._pending, [], 0
            try:
                with torch.inference_mode(), torch.autocast("cpu", enabled=False):
                    if rides and self._judge(rides):
                        raised = self._alarm = self._explain()
            except Exception as error:
                self._report(error)
        if raised and self._on_alarm:
            try:
                self._on_alarm(raised)
            except Exception as error:
                self._report(error)

    def _explain(self) -> Alarm | None:
        encoder = self._network.encoder
        return self._tracker.alarm(self._tolerance, encoder and encoder.tokenizer)

    def _judge(self, rides: list[Ride]) -> bool:
        position, alike = self._tracker.state.examples, defaultdict(list)
        for ride in rides:
            batch = Batch(ride.inputs, position + torch.tensor(ride.rows))
            device = ride.inputs[self._fitted.form.main].device
            alike[batch.shapes, ride.raw, device].append((batch, ride))
            position += ride.size
        self._tracker.state = replace(self._tracker.state, examples=position)
        if (marks := edit_marks(self._network)) != self._marks:
            self._fitted.identity.require(self._network)
            self._marks = marks
        inputs, parts = [], []
        for group in alike.values():
            inputs.append(join([batch for batch, _ in group]))
            moments = moments_of(self._sensors, [ride for _, ride in group])
            parts.append(self._sensors.assemble(self._fitted.form, inputs[-1].tensors, moments))
        rows, order = torch.cat([batch.rows for batch in inputs]).sort()
        values = torch.cat([part.cpu() for part in parts])[order]
        try:
            require_finite(self._sensors, values, rows)
        except InputError as error:
            self._report(error)
            finite = values.isfinite().all(1)
            values, rows = values[finite], rows[finite]
        return bool(len(rows)) and self._tracker.add(
            Batch(self._fitted.judge(values), rows), inputs
        )
