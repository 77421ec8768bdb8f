"""Fit several methods on one reference, stage by stage, sharing what they read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from layerwatch.activations.feed import OpenReference, open_reference
from layerwatch.benchmark.subject import Subject
from layerwatch.detectors import stages
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.method import Method, Readings
from layerwatch.detectors.registry import make_method
from layerwatch.errors import with_settings
from layerwatch.files.archive import storable
from layerwatch.progress import progress

T = TypeVar("T")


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

    def corrupt(self, subject: Subject, reference: torch.Tensor) -> dict[str, OpenReference]:
        split = stages.Split(self.settings.seed)
        return {
            reads: stages.corrupt(
                open_reference(
                    subject.network, subject.inputs(reference), self.settings.batch_size
                ),
                methods,
                split,
            )
            for reads, methods in self._by_sensors().items()
        }

    def extract_activations(
        self, subject: Subject, corrupted: Mapping[str, OpenReference]
    ) -> dict[str, Readings]:
        network, seed = subject.network, self.settings.seed
        readings = {}
        for reads, (method, *_) in self._by_sensors().items():
            opened = corrupted[reads]
            sensors = method.plan_sensors(
                network, opened.form, opened.survey, self.settings.layers, seed
            )
            readings[reads] = stages.extract_activations(
                network, opened, sensors, stages.Split(seed)
            )
        return readings

    def filter_sensors(self, readings: Mapping[str, Readings]) -> dict[str, torch.Tensor]:
        return self._for_each(
            lambda name, method: method.filter_sensors(readings[method.reads], self.settings.seed)
        )

    def fit_aggregators(
        self, subject: Subject, readings: Mapping[str, Readings], kept: Mapping[str, torch.Tensor]
    ) -> dict[str, FittedDetector]:
        def fit(name: str, method: Method) -> FittedDetector:
            own = readings[method.reads]
            aggregator = stages.fit_aggregator(method, own, kept[name], self.settings.seed)
            settings = replace(self.settings, method=method)
            fitted = FittedDetector.assemble(settings, subject.network, own, aggregator)
            return replace(fitted, preparation=subject.preparation)

        return self._for_each(fit)

    def fit(
        self, subject: Subject, reference: torch.Tensor
    ) -> tuple[dict[str, Readings], dict[str, FittedDetector]]:
        """All four stages."""
        readings = self.extract_activations(subject, self.corrupt(subject, reference))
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
