"""Run every method on the same windows of every shift."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import torch

from layerwatch.activations.feed import feed
from layerwatch.activations.sensors import Sensors
from layerwatch.activations.shards import fan_out
from layerwatch.activations.shared_pass import SharedPass
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.fitting import AllReadings, Fitting, Known
from layerwatch.detectors.reference import Reference
from layerwatch.inputs.form import InputForm
from layerwatch.models.subject import Subject
from layerwatch.progress import progress
from layerwatch.studies.suite import CLEAN, Protocol, Suite, Window
from layerwatch.studies.text_suite import TextSuite

logger = logging.getLogger(__name__)

RUN_COLUMNS = ["method", "shift", "delta", "n", "split", "p_value", "alarm"]


@dataclass(frozen=True)
class Values:
    """Each set of sensors on every version of a suite. No split changes them."""

    sensors: dict[str, Sensors]
    versions: dict[str, dict[str, torch.Tensor]]

    def of(self, rows: torch.Tensor) -> Known:
        """What a fit on these clean rows need not read again."""
        return {key: (one, self.versions[key][CLEAN][rows]) for key, one in self.sensors.items()}


def reference_of(subject: Subject, examples: Any, labels: torch.Tensor | None = None) -> Reference:
    return Reference(subject.inputs(examples), labels, preparation=subject.preparation)


def read_suite(subject: Subject, suite: Suite | TextSuite, readings: AllReadings) -> Values:
    sensors = {key: one.sensors for key, one in readings.items()}
    form = next(iter(readings.values())).form
    versions: dict[str, dict[str, torch.Tensor]] = {key: {} for key in sensors}
    for name, examples in progress(suite.versions.items(), "Reading shifted data"):
        values = read_examples(subject, form, list(sensors.values()), examples)
        for key, rows in zip(sensors, values, strict=True):
            versions[key][name] = rows
    return Values(sensors, versions)


def read_examples(
    subject: Subject, form: InputForm, sensors: list[Sensors], examples: Any
) -> list[torch.Tensor]:
    """For each set of sensors, one row an example, in their order."""
    network = SharedPass(subject.network, sensors)
    values = [torch.empty(len(examples), sum(width for _, width in one.sources)) for one in sensors]
    with network.undisturbed(seed=0):
        batches = feed(network, form, subject.inputs(examples))
        for rows, parts in fan_out(partial(network.read, form), batches, network):
            for whole, part in zip(values, parts, strict=True):
                whole[rows] = part
    return values


def run_grid(
    subject: Subject,
    suite: Suite | TextSuite,
    fitting: Fitting,
    protocol: Protocol,
    detectors: Mapping[str, FittedDetector] | None = None,
    values: Values | None = None,
) -> pd.DataFrame:
    """One row for each test, with RUN_COLUMNS.

    A method called `name/family` is scored on that family of shifts alone.
    Each split gets detectors of its own. The first split's, and their values, may exist already.
    """
    if values is None:
        clean = suite.versions[CLEAN]
        readings, detectors = fitting.fit(
            subject.network, reference_of(subject, clean[protocol.split(len(clean), 0)[0]])
        )
        values = read_suite(subject, suite, readings)
    work = partial(run_split, subject, suite, fitting, protocol, values, detectors)
    return pd.concat(fan_out(work, range(protocol.splits), subject.network), ignore_index=True)


def run_split(
    subject: Subject,
    suite: Suite | TextSuite,
    fitting: Fitting,
    protocol: Protocol,
    values: Values,
    of_first_split: Mapping[str, FittedDetector] | None,
    split: int,
) -> pd.DataFrame:
    logger.info("Split %d of %d", split + 1, protocol.splits)
    clean = suite.versions[CLEAN]
    reference, pool = protocol.split(len(clean), split)
    detectors = None if split else of_first_split
    given = reference_of(subject, clean[reference])
    detectors = detectors or fitting.fit(subject.network, given, values.of(reference))[1]
    windows = list(suite.windows(pool, protocol, split))
    runs = []
    for name, own in progress(_assign(list(detectors), windows).items(), "Testing windows"):
        fitted = detectors[name]
        evidence = {
            version: evidence_of(fitted, values, version, suite.rows(version, pool))
            for version in {CLEAN, *(window.shift.version for window in own)}
        }
        for window in own:
            p_value = fitted.p_value(window.rows_of(evidence), protocol.permutations)
            alarm = p_value <= fitting.settings.alpha
            runs.append((name.partition("/")[0], *window.cell, split, p_value, alarm))
    return pd.DataFrame(runs, columns=RUN_COLUMNS)


def evidence_of(
    fitted: FittedDetector, values: Values, version: str, rows: torch.Tensor
) -> torch.Tensor:
    aggregator, all_rows = fitted.aggregator, values.versions[fitted.settings.method.reads][version]
    parts = (all_rows[some].index_select(1, aggregator.columns) for some in rows.split(1024))
    return torch.cat([aggregator.describe(part).evidence for part in parts])


def _assign(names: list[str], windows: list[Window]) -> dict[str, list[Window]]:
    """`name/family` gets that family's windows, and takes turns at the clean ones."""
    specialists = defaultdict(list)
    for name in names:
        specialists[name.partition("/")[0]].append(name)
    assigned = defaultdict(list)
    for index, window in enumerate(windows):
        for method, members in specialists.items():
            if window.shift.name == CLEAN:
                assigned[members[index % len(members)]].append(window)
            elif (specialist := f"{method}/{window.shift.family}") in members:
                assigned[specialist].append(window)
            elif method in members:
                assigned[method].append(window)
    return assigned
