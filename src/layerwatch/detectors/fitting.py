"""The four stages of fitting. `Detector.fit` runs them at once; the pipelines store each result."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.classes import implied_output
from layerwatch.activations.feed import feed, open_reference
from layerwatch.activations.network import ModelError, Network
from layerwatch.activations.outputs import require_meaning
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import Sensors, read, require_finite
from layerwatch.activations.shards import fan_out
from layerwatch.detectors.adaptation.targets import Targets
from layerwatch.detectors.corrupting import corrupt_batches, rewrite_batches
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.method import ANOMALIES, Method, Readings
from layerwatch.detectors.reference import Reference, read_reference
from layerwatch.detectors.registry import make_method
from layerwatch.detectors.splitting import MOST_FIT
from layerwatch.errors import InputError, with_settings
from layerwatch.inputs.batch import PLAIN, Batch, join
from layerwatch.inputs.form import InputForm
from layerwatch.progress import progress

# Both are by the name of what methods read. `Known` holds sensors, with their clean values.
Known = Mapping[str, tuple[Sensors, torch.Tensor]]
AllReadings = Mapping[str, Readings[Any]]


@dataclass(frozen=True)
class Corrupted:
    """The reference's readings, and corrupted copies of its fitting part, yet to be read."""

    readings: Readings[Any]
    batches: Iterable[Batch]


@dataclass(frozen=True)
class Fitting:
    """Methods under one set of settings. Those that read the same sensors share their readings."""

    methods: dict[str, Method]
    settings: Settings

    @classmethod
    def of(cls, methods: Mapping[str, Mapping[str, Any] | None], **settings: Any) -> Fitting:
        """Build from configuration, in which None switches a method off."""
        made = {name: make_method(**entry) for name, entry in methods.items() if entry is not None}
        return cls(made, with_settings(Settings, {"method": make_method("default"), **settings}))

    def fit(
        self, network: Network, reference: Reference, known: Known | None = None
    ) -> tuple[AllReadings, dict[str, FittedDetector]]:
        readings = self.extract_activations(network, self.corrupt(network, reference, known))
        return readings, self.fit_aggregators(network, readings, self.filter_sensors(readings))

    def corrupt(
        self, network: Network, reference: Reference, known: Known | None = None
    ) -> dict[str, Corrupted]:
        """Read and split the reference, once for each set of sensors."""
        sets = dict.fromkeys(method.reads for method in self.methods.values())
        with network.undisturbed(self.settings.seed):
            return {reads: self._corrupt(network, reference, reads, known or {}) for reads in sets}

    def _corrupt(
        self, network: Network, reference: Reference, reads: str, known: Known
    ) -> Corrupted:
        settings, seed = self.settings, self.settings.seed
        methods = [method for method in self.methods.values() if method.reads == reads]
        implied = None if reference.labels is None else implied_output(reference.labels)
        stated = require_meaning(settings.output), implied, settings.kind, reference.fills
        opened = open_reference(network, reference.examples, settings.batch_size, *stated)
        form, own = opened.form, _own_anomalies(network, opened.form, reference.anomalies)
        names = [name for method in methods for name in method.corruptions(form, own is not None)]
        sensors, values = known.get(reads, (None, None))
        sensors = sensors or methods[0].plan_sensors(
            network, form, opened.survey, settings.layers, seed
        )
        readings, originals, size = read_reference(
            network, reference, opened, sensors, seed, values
        )
        if isinstance(sensors, ChannelSummaries):
            targets = Targets.fit(network, form, opened.survey, sensors, (originals, readings.fit))
            readings = replace(readings, targets=targets)
        count = methods[0].examples_per_corruption(form, size)
        making = originals, form, dict.fromkeys(names), count, seed
        made = corrupt_batches(*making), rewrite_batches(*making, network), own or ()
        return Corrupted(readings, itertools.chain(*made))

    def extract_activations(
        self, network: Network, corrupted: Mapping[str, Corrupted]
    ) -> AllReadings:
        """Read the sensors on the corrupted copies too."""
        with network.undisturbed(self.settings.seed):
            return {reads: self._extract(network, one) for reads, one in corrupted.items()}

    def _extract(self, network: Network, corrupted: Corrupted) -> Readings[Any]:
        readings, anomalies = corrupted.readings, Reservoir(MOST_FIT, self.settings.seed)
        found: dict[str, list[Batch]] = defaultdict(list)
        measure = partial(_measure, readings.sensors, network, readings.form)
        for batch in progress(fan_out(measure, corrupted.batches, network), "Reading corruptions"):
            if batch.corruption == ANOMALIES:
                anomalies.add(batch)
            elif len(batch):
                found[str(batch.corruption)].append(batch)
        parts = found | {ANOMALIES: anomalies.sample()}
        joined = {name: join(some) for name, some in parts.items() if some}
        rows = readings.rows | {name: joined[name].rows for name in found}
        values = {name: batch.tensors[PLAIN] for name, batch in joined.items()}
        return replace(readings, corrupted=values, rows=rows)

    def filter_sensors(self, readings: AllReadings) -> dict[str, torch.Tensor]:
        """The columns that each method keeps."""
        seed = self.settings.seed
        return self._for_each(lambda _, method: method.filter_sensors(readings[method.reads], seed))

    def fit_aggregators(
        self, network: Network, readings: AllReadings, kept: Mapping[str, torch.Tensor]
    ) -> dict[str, FittedDetector]:
        """Fit each method on its own corruptions, whatever else the readings hold."""

        def fit(name: str, method: Method) -> FittedDetector:
            shared = readings[method.reads]
            names = method.corruptions(shared.form, ANOMALIES in shared.corrupted)
            own = replace(
                shared, corrupted={n: shared.corrupted[n] for n in names if n in shared.corrupted}
            )
            aggregator = method.fit_aggregator(own, kept[name], self.settings.seed)
            settings = replace(self.settings, method=method)
            return FittedDetector.assemble(settings, network, own, aggregator)

        return self._for_each(fit)

    def _for_each[T](self, work: Callable[[str, Method], T]) -> dict[str, T]:
        """Equal methods under several names are worked on once."""
        done: dict[str, T] = {}
        for name, method in self.methods.items():
            twin = next((other for other in done if self.methods[other] == method), None)
            done[name] = work(name, method) if twin is None else done[twin]
        return done


def _own_anomalies(network: Network, form: InputForm, data: Any) -> Iterable[Batch] | None:
    if data is None:
        return None
    batches = feed(network, form, data)
    if (first := next(batches, None)) is None:
        raise InputError("anomalies is empty. Pass some examples, or None.")
    return (replace(batch, corruption=ANOMALIES) for batch in itertools.chain([first], batches))


def _measure(sensors: Sensors, network: Network, form: InputForm, batch: Batch) -> Batch:
    if batch.corruption == ANOMALIES:
        require_finite(sensors, values := read(sensors, network, form, batch), batch.rows)
        return Batch({PLAIN: values}, batch.rows, ANOMALIES)
    # A corruption may leave the model's domain, which is no fault of the user's data.
    try:
        values = read(sensors, network, form, batch)
    except ModelError:
        return Batch({}, batch.rows[:0], batch.corruption)
    return Batch({PLAIN: values}, batch.rows, batch.corruption).take(values.sum(1).isfinite())
