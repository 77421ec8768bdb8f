"""The nodes that both tracks share. Each calls the very stage that `Detector.fit` calls."""

from dataclasses import replace
from typing import Any

import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.fitting import AllReadings, Corrupted, Fitting
from layerwatch.errors import unknown, with_settings
from layerwatch.models.subject import Subject
from layerwatch.studies.grid import reference_of
from layerwatch.studies.suite import Protocol

Settings = dict[str, Any]


def plan_study(
    methods: Settings, detector: Settings, protocol: Settings
) -> tuple[Fitting, Protocol]:
    return Fitting.of(methods, **detector), with_settings(Protocol, protocol)


def corrupt_reference(
    study: Fitting, subject: Subject, held_out: Any, protocol: Protocol
) -> dict[str, Corrupted]:
    """`held_out` is an ImageSet, whose labels serve for estimating accuracy, or a TextSet."""
    chosen = held_out[protocol.split(len(held_out), 0)[0]]
    reference = reference_of(
        subject, getattr(chosen, "images", chosen), getattr(chosen, "labels", None)
    )
    streams = study.corrupt(subject.network, reference)
    return {key: replace(stream, batches=list(stream.batches)) for key, stream in streams.items()}


def read_sensors(study: Fitting, subject: Subject, corrupted: dict[str, Corrupted]) -> AllReadings:
    return study.extract_activations(subject.network, corrupted)


def fit_methods(
    study: Fitting, subject: Subject, readings: AllReadings, kept: dict[str, torch.Tensor]
) -> dict[str, FittedDetector]:
    return study.fit_aggregators(subject.network, readings, kept)


def choose_detector(detectors: dict[str, FittedDetector], name: str) -> FittedDetector:
    if name not in detectors:
        raise unknown("saved_method", name, detectors)
    return detectors[name]
