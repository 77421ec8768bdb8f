"""Fit several methods on one reference, stage by stage, sharing what they read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import torch

from layerwatch.activations.feed import OpenReference, open_reference
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import Sensors
from layerwatch.detectors import stages
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.method import Method, Readings
from layerwatch.detectors.registry import make_method
from layerwatch.errors import with_settings
from layerwatch.files.archive import storable
from layerwatch.files.preparation import Preparation
from layerwatch.progress import progress

T = TypeVar("T")

# By the name of what methods read: those sensors, and their values on the reference.
Known = Mapping[str, tuple[Sensors, torch.Tensor]]


class Studied(Protocol):
    """An image classifier or a translation model."""

    @property
    def network(self) -> Network: ...

    @property
    def preparation(self) -> Preparation: ...

    def inputs(self, examples: Any, /) -> Any:
        """A suite's examples as the network takes them."""


@storable
@dataclass(frozen=True)
class Study:
    """Methods under one set of settings. `name/family` is scored on that family of shifts alone."""

    methods: dict[str, Method]
    settings: Settings

    @classmethod
    def of(cls, methods: Mapping[str, Mapping[str, Any] | None], **settings: Any) -> "Study":
        """Build from configuration, in which None switches a method off."""
        made = {name: make_method(**entry) for name, entry in methods.items() if entry is not None}
        return cls(made, with_settings(Settings, {"method": make_method("default"), **settings}))

    def corrupt(
        self, subject: Studied, reference: Any, split: stages.Split | None = None
    ) -> dict[str, OpenReference]:
        split = split or stages.Split(self.settings.seed)
        return {
            reads: stages.corrupt(
                subject.network,
                open_reference(
                    subject.network, subject.inputs(reference), self.settings.batch_size
                ),
                methods,
                split,
            )
            for reads, methods in self._by_sensors().items()
        }

    def extract_activations(
        self,
        subject: Studied,
        corrupted: Mapping[str, OpenReference],
        known: Known | None = None,
        split: stages.Split | None = None,
    ) -> dict[str, Readings]:
        network, seed = subject.network, self.settings.seed
        readings = {}
        for reads, (method, *_) in self._by_sensors().items():
            opened = corrupted[reads]
            sensors, values = (known or {}).get(reads) or (
                method.plan_sensors(
                    network, opened.form, opened.survey, self.settings.layers, seed
                ),
                None,
            )
            readings[reads] = stages.extract_activations(
                network, opened, sensors, split or stages.Split(seed), values
            )
        return readings

    def filter_sensors(self, readings: Mapping[str, Readings]) -> dict[str, torch.Tensor]:
        return self._for_each(
            lambda name, method: method.filter_sensors(readings[method.reads], self.settings.seed)
        )

    def fit_aggregators(
        self, subject: Studied, readings: Mapping[str, Readings], kept: Mapping[str, torch.Tensor]
    ) -> dict[str, FittedDetector]:
        def fit(name: str, method: Method) -> FittedDetector:
            own = readings[method.reads]
            aggregator = stages.fit_aggregator(method, own, kept[name], self.settings.seed)
            settings = replace(self.settings, method=method)
            fitted = FittedDetector.assemble(settings, subject.network, own, aggregator)
            return replace(fitted, preparation=subject.preparation)

        return self._for_each(fit)

    def fit(
        self,
        subject: Studied,
        reference: Any,
        known: Known | None = None,
        split: stages.Split | None = None,
    ) -> tuple[dict[str, Readings], dict[str, FittedDetector]]:
        """All four stages."""
        corrupted = self.corrupt(subject, reference, split)
        readings = self.extract_activations(subject, corrupted, known, split)
        return readings, self.fit_aggregators(subject, readings, self.filter_sensors(readings))

    def _by_sensors(self) -> dict[str, list[Method]]:
        methods = self.methods.values()
        return {one.reads: [m for m in methods if m.reads == one.reads] for one in methods}

    def _for_each(self, work: Callable[[str, Method], T]) -> dict[str, T]:
        """Equal methods under several names are worked on once."""
        done: dict[str, T] = {}
        for name, method in progress(self.methods.items(), "Methods"):
            twin = next((other for other in done if self.methods[other] == method), None)
            done[name] = work(name, method) if twin is None else done[twin]
        return done
