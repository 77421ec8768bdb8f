"""Run every method on the same windows of every shift."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping

import pandas as pd
import torch

from layerwatch.activations.feed import feed
from layerwatch.activations.sensors import read
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.subject import Subject
from layerwatch.benchmark.suite import CLEAN, Protocol, Suite, Window, draw_windows
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.method import Readings
from layerwatch.progress import progress

logger = logging.getLogger(__name__)

Fit = tuple[Mapping[str, Readings], Mapping[str, FittedDetector]]


def run_grid(
    subject: Subject, suite: Suite, study: Study, protocol: Protocol, first_fit: Fit | None = None
) -> pd.DataFrame:
    """One row for each test: `method, shift, delta, n, split, p_value, alarm`.

    Each split gets detectors of its own; `first_fit` holds the first split's, if they exist.
    """
    clean = suite.versions[CLEAN]
    values: dict[str, dict[str, torch.Tensor]] = {}
    runs = []
    for split in range(protocol.splits):
        logger.info("Split %d of %d", split + 1, protocol.splits)
        reference, pool = protocol.split(len(clean), split)
        readings, detectors = first_fit or study.fit(subject, clean[reference])
        # The sensors do not depend on the split, so each image passes the network only once.
        values = values or {key: read_suite(subject, suite, one) for key, one in readings.items()}
        first_fit = None
        windows = list(draw_windows(suite.shifts, suite.labels[pool], protocol, split))
        for name, own in progress(_assign(list(detectors), windows).items(), "Testing windows"):
            fitted = detectors[name]
            for window, p_value in _test(fitted, values, pool, own, protocol.permutations):
                cell = name.partition("/")[0], window.shift.name, window.delta, window.size
                runs.append((*cell, split, p_value, p_value <= study.settings.alpha))
    return pd.DataFrame(
        runs, columns=["method", "shift", "delta", "n", "split", "p_value", "alarm"]
    )


def read_suite(subject: Subject, suite: Suite, readings: Readings) -> dict[str, torch.Tensor]:
    """The readings' sensors on every version of the images."""
    network, form = subject.network, readings.form
    values = {}
    with network.undisturbed(seed=0):
        for name, images in progress(suite.versions.items(), "Reading shifted images"):
            batches = feed(network, form, subject.inputs(images))
            values[name] = torch.cat([read(readings.sensors, network, form, b) for b in batches])
    return values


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


def _test(
    fitted: FittedDetector,
    values: Mapping[str, Mapping[str, torch.Tensor]],
    pool: torch.Tensor,
    windows: list[Window],
    permutations: int,
) -> Iterator[tuple[Window, float]]:
    aggregator, versions = fitted.aggregator, values[fitted.settings.method.reads]
    evidence = {
        name: torch.cat(
            [
                aggregator.evidence(versions[name][rows].index_select(1, aggregator.columns))
                for rows in pool.split(1024)
            ]
        )
        for name in {CLEAN, *(window.shift.version for window in windows)}
    }
    for window in windows:
        yield (
            window,
            aggregator.p_value(window.rows_of(evidence), permutations, fitted.settings.seed),
        )
