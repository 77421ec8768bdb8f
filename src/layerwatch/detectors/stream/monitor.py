"""Watch the user's own inference for a shift."""

import atexit
import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from layerwatch.activations.identity import weight_versions
from layerwatch.activations.live_hooks import Capture, LiveHooks, moments_of
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import require_finite
from layerwatch.detectors.accuracy.estimate import ACCURACY, AccuracyEstimate, require_tolerance
from layerwatch.detectors.changes.measures import take_measures
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.given import one_batch
from layerwatch.detectors.repeats import content_prints
from layerwatch.detectors.result import Alarm
from layerwatch.detectors.stream import forking
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.detectors.stream.metrics import Export, in_several_processes
from layerwatch.detectors.stream.recorder import Recorder
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.stream.state import StreamState
from layerwatch.errors import InputError
from layerwatch.files.atomic import StrPath
from layerwatch.files.digests import digest
from layerwatch.files.locations import Location
from layerwatch.inputs.batch import Batch, join
from layerwatch.storage.archive import load_archive, save_archive

logger = logging.getLogger(__name__)

_PENDING_BATCHES = 16
_PENDING_VALUES = 2**24
_IDLE_SECONDS = 0.5
_HARM = {False: 0, None: 0.5, True: 1}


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
        history: StrPath | None = None,
        period: float = 3600,
    ) -> None:
        if not 0 < share <= 1:
            raise InputError(f"share is a part of each batch, above 0 and up to 1, not {share}.")
        if not period > 0:
            raise InputError(f"period is a number of seconds above 0, not {period}.")
        own = StreamState(digest("", [fitted.calibration.evidence]), guarantee)
        state = own if resume is None else load_archive(resume, "stream_state")
        if state.detector != own.detector:
            raise InputError("The saved state belongs to another detector.")
        if state.guarantee != guarantee:
            raise InputError(f"The state was saved under {state.guarantee}, not {guarantee}.")
        self._engine = StreamEngine(
            fitted, guarantee, state, require_tolerance(tolerance), network.tokenizer
        )
        self._network, self._fitted, self._on_alarm = network, fitted, on_alarm
        self._sensors = self._engine.test.sensors
        self._versions = weight_versions(network)
        self._lock, self._writing = threading.RLock(), threading.Lock()
        self._recorder = None
        if history is not None:
            self._recorder = Recorder(Location(str(history)), period, fitted, self._engine)
        self._pending: list[Capture] = []
        self._pending_values = self._faults = self._deliveries = 0
        self._alarm = self._engine.alarm()
        self.last_fault: Exception | None = None
        self._exports: list[Export] = []
        self._closed = threading.Event()
        self._live = LiveHooks(
            network, fitted.form, self._sensors, share, self._receive, self._report
        )
        self._hooks = self._live.attach()
        self._start_idler()
        forking.OPEN.add(self)
        if self._recorder:  # A server that never closes its monitor would lose the last period.
            atexit.register(self.close)

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def run(self, batch: Any) -> Any:
        """Run the model on a batch, through any `forward` of the detector's, and watch that call.

        Args:
            batch: A tensor, a dict of them, or a data frame. With no model, also an array.

        Returns:
            The model's output, or None if there is no model.
        """
        output = self._live.run(one_batch(self._network, self._fitted, batch))
        return output if self._fitted.model else None

    def close(self) -> None:
        """Take the hooks off the model, and judge what is pending."""
        self._hooks.close()
        self._closed.set()
        forking.OPEN.discard(self)
        atexit.unregister(self.close)
        self._finish()
        self._record(at_once=True)
        self._publish()

    @property
    def alarm(self) -> Alarm | None:
        """None until a shift is found. The latest alarm then stays until `reset`."""
        self._finish()
        return self._alarm

    @property
    def state(self) -> StreamState:
        """All that `save` writes."""
        self._finish()
        with self._lock:
            return self._engine.snapshot()

    @property
    def examples(self) -> int:
        """How many examples have passed the model, read or not."""
        self._finish()
        return self._engine.state.examples

    @property
    def faults(self) -> int:
        """How often something could not be read. `last_fault` says why."""
        self._finish()
        return self._faults

    @property
    def evidence(self) -> float:
        """From 0 to 1: how near an alarm is, on a logarithmic scale."""
        self._finish()
        return self._engine.nearness

    @property
    def accuracy(self) -> AccuracyEstimate | None:
        """On the last 1,000 examples that were read, or on those since a shift began."""
        self._finish()
        with self._lock:
            return self._engine.accuracy()

    @property
    def estimated_accuracy(self) -> float | None:
        """The value of `accuracy` alone; None for a regression."""
        return None if (estimate := self.accuracy) is None else estimate.of(ACCURACY)

    def reset(self) -> None:
        """Forget the alarm and the evidence so far. Examples keep their numbers."""
        self._finish()
        with self._lock:
            self._engine.reset()
            self._alarm = None

    def save(self, path: StrPath) -> None:
        """Write the state for `watch(resume=path)`. It holds up to 12 suspect inputs."""
        save_archive(path, self.state)

    def export_metrics(self, registry: Any = None, model: str = "model") -> None:
        """Register with a Prometheus registry, or the default one, under the label `model`."""
        self._exports.append(Export(self._metrics, registry, model))
        self._publish()

    def _metrics(self) -> dict[str, float]:
        accuracy, state = self.accuracy, self._engine.state
        values = {"examples": state.examples, "examples_read": state.read, "alarms": state.alarms}
        found = values | {
            "faults": self._faults,
            "alarm": bool(self._alarm),
            "evidence": self.evidence,
        }
        if accuracy is None:
            return found
        name = "estimated_accuracy" if accuracy.metric == ACCURACY else "estimated_error"
        return found | {name: accuracy.value, "harmful": _HARM[accuracy.harmful]}

    def _publish(self) -> None:
        """One process is asked at each scrape. Of several, each must keep its files current."""
        for export in self._exports if in_several_processes() else ():
            export.publish()

    def _record(self, at_once: bool = False) -> None:
        try:
            if self._recorder:
                with self._lock, torch.inference_mode(), torch.autocast("cpu", enabled=False):
                    self._recorder.end_period(at_once)
                with self._writing:
                    self._recorder.write()
        except Exception as error:
            self._report(error)

    def _hold(self) -> None:
        self._finish()
        self._lock.acquire()

    def _release(self, in_child: bool) -> None:
        if not in_child:
            self._lock.release()
            return
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._pending, self._pending_values, self._writing = [], 0, threading.Lock()
        if self._recorder:
            self._recorder.restart()
        for export in self._exports:
            export.after_fork()
        self._start_idler()

    def _start_idler(self) -> None:
        threading.Thread(target=self._finish_when_idle, name="layerwatch", daemon=True).start()

    def _receive(self, capture: Capture) -> None:
        with self._lock:
            self._pending.append(capture)
            self._deliveries += 1
            self._pending_values += capture.inputs[self._fitted.form.main].numel()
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
        seen, published = 0, None
        while not self._closed.wait(_IDLE_SECONDS):
            if self._deliveries == seen:
                self._finish()
            self._record()
            seen, now = self._deliveries, (self._engine.state, self._faults)
            if published is None or now[0] is not published[0] or now[1] != published[1]:
                self._publish()
            published = now

    def _finish(self) -> None:
        if self._live.graphs.is_recording:
            return
        raised: list[Alarm] = []
        with self._lock:
            captures, self._pending, self._pending_values = self._pending, [], 0
            try:
                with torch.inference_mode(), self._network.outside_autocast():
                    if captures and (raised := self._judge(captures)):
                        self._alarm = self._engine.alarm()
            except Exception as error:
                self._report(error)
        for alarm in raised:
            try:
                if self._on_alarm:
                    self._on_alarm(alarm)
            except Exception as error:
                self._report(error)

    def _judge(self, captures: list[Capture]) -> list[Alarm]:
        alike = defaultdict(list)
        for capture in captures:
            for event in capture.events:
                event.synchronize()
            batch = Batch(
                capture.inputs, self._engine.count(capture.size) + torch.tensor(capture.rows)
            )
            device = capture.inputs[self._fitted.form.main].device
            alike[batch.shapes, capture.raw, device].append((batch, capture))
        if (versions := weight_versions(self._network)) != self._versions:
            self._fitted.identity.require(self._network)
            self._versions = versions
        form, sensors, inputs, parts = self._fitted.form, self._sensors, [], []
        for group in alike.values():
            inputs.append(batch := join([batch for batch, _ in group]))
            moments = moments_of(sensors, [capture for _, capture in group])
            values = sensors.assemble(form, batch.tensors, moments).cpu()
            found = {"values": values, "prints": content_prints(form, batch)}
            found |= take_measures(form, sensors, batch, values) if self._fitted.profile else {}
            parts.append(Batch(found, batch.rows))
        sensed = join(parts).in_order()
        try:
            require_finite(sensors, sensed.tensors["values"], sensed.rows)
        except InputError as error:
            self._report(error)
            sensed = sensed.take(sensed.tensors["values"].isfinite().all(1))
        readings = Batch(
            sensed.tensors | self._fitted.reduce(sensed.tensors["values"]), sensed.rows
        )
        alarms = self._engine.add(readings, inputs) if len(sensed) else []
        if self._recorder:
            self._recorder.add(readings, alarms)
        return alarms
