"""Monitors' states for Prometheus, from one process or from a server's several."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from weakref import WeakKeyDictionary

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

_COUNTERS = {
    "examples": "Examples that passed the model.",
    "examples_read": "Examples that the monitor judged.",
    "alarms": "Shifts found.",
    "faults": "Batches or examples that could not be read.",
}
_GAUGES = {
    "alarm": "1 from a shift until the monitor is reset.",
    "evidence": "How near an alarm is, from 0 to 1.",
    "estimated_accuracy": "On recent examples, without labels.",
    "estimated_error": "A regression's mean absolute error on recent examples, without labels.",
    "harmful": "1 if a shift costs more than the tolerance, and 0.5 if it may.",
}


def in_several_processes() -> bool:
    """Prometheus's client then keeps values in files, from which any one process serves them."""
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ


class _Families(Collector):
    """One set a registry, since several models share the metrics' names."""

    def __init__(self) -> None:
        self.counters = {
            name: Counter(f"layerwatch_{name}", meaning, ["model"], registry=None)
            for name, meaning in _COUNTERS.items()
        }
        # Of several workers, the one in the worst state speaks.
        self.gauges = {
            name: Gauge(
                *(f"layerwatch_{name}", meaning, ["model"]),
                registry=None,
                multiprocess_mode="livemin" if name == "estimated_accuracy" else "livemax",
            )
            for name, meaning in _GAUGES.items()
        }
        self.exports: dict[str, Export] = {}

    def collect(self) -> Iterator[Metric]:
        for export in list(self.exports.values()):
            export.publish()
        for family in (*self.counters.values(), *self.gauges.values()):
            yield from family.collect()


_FAMILIES: WeakKeyDictionary[CollectorRegistry, _Families] = WeakKeyDictionary()


class Export:
    """Publishes what `read` gives under the label `model`."""

    def __init__(
        self,
        read: Callable[[], Mapping[str, float]],
        registry: CollectorRegistry | None,
        model: str,
    ) -> None:
        if (registry := registry or REGISTRY) not in _FAMILIES:
            _FAMILIES[registry] = _Families()
            if not in_several_processes():
                registry.register(_FAMILIES[registry])
        self._read, self._model, self._families = read, model, _FAMILIES[registry]
        self._families.exports[model] = self
        self._published: dict[str, float] = {}
        self._lock = threading.RLock()

    def publish(self) -> None:
        values = self._read()
        with self._lock:
            for name, counter in self._families.counters.items():
                added = max(0, values[name] - self._published.get(name, 0))
                counter.labels(self._model).inc(added)
                self._published[name] = self._published.get(name, 0) + added
            for name in self._families.gauges.keys() & values.keys():
                self._families.gauges[name].labels(self._model).set(values[name])

    def after_fork(self) -> None:
        """What was counted before is the parent's to report."""
        self._lock, self._published = threading.RLock(), dict(self._read())
