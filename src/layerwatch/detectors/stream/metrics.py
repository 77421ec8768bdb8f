"""A monitor's state for Prometheus."""

from collections.abc import Iterator
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from prometheus_client import REGISTRY, CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

if TYPE_CHECKING:
    from layerwatch.detectors.stream.monitor import Monitor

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
    "harmful": "1 if a shift costs more accuracy than the tolerance.",
}


class _Monitors(Collector):
    """One collector a registry, since several models share the metrics' names."""

    def __init__(self) -> None:
        self.by_model: dict[str, Monitor] = {}

    def collect(self) -> Iterator[Metric]:
        values = {model: _values(monitor) for model, monitor in list(self.by_model.items())}
        for kind, names in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, meaning in names.items():
                family = kind(f"layerwatch_{name}", meaning, labels=["model"])
                for model, of_model in values.items():
                    if name in of_model:
                        family.add_metric([model], float(of_model[name]))
                yield family


_COLLECTORS: WeakKeyDictionary[CollectorRegistry, _Monitors] = WeakKeyDictionary()


def export(monitor: "Monitor", registry: CollectorRegistry | None, model: str) -> None:
    registry = registry or REGISTRY
    if registry not in _COLLECTORS:
        _COLLECTORS[registry] = _Monitors()
        registry.register(_COLLECTORS[registry])
    _COLLECTORS[registry].by_model[model] = monitor


def _values(monitor: "Monitor") -> dict[str, float]:
    state, accuracy = monitor.state, monitor.accuracy
    values = {
        "examples": state.examples,
        "examples_read": state.read,
        "alarms": state.alarms,
        "faults": monitor.faults,
        "alarm": bool(monitor.alarm),
        "evidence": monitor.evidence,
    }
    if accuracy is None:
        return values
    return values | {"estimated_accuracy": accuracy.value, "harmful": accuracy.harmful}
