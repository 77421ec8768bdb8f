"""Errors of estimated accuracy on shifts whose family was left out of fitting and development.

Needs LAYERWATCH_DATA, and finished `--env=mnist` and `--env=cifar10` runs.
"""

import os
from pathlib import Path

import pandas as pd
import torch
from common import publish, trained
from other_networks import trained_resnet20, usps

from layerwatch.benchmark.accuracy import accuracy_errors, accuracy_table
from layerwatch.benchmark.grid import read_suite
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.suite import CLEAN, Protocol, Shift, Suite
from layerwatch.benchmark.unseen_shifts import unseen_suite
from layerwatch.files.image_sets import ImageSet

REFERENCE, POOL = 4000, 1000


def with_usps(suite: Suite, digits: ImageSet) -> Suite:
    """Each row gets a USPS digit of its own class."""
    images = suite.versions[CLEAN].clone()
    for label in range(10):
        rows, own = (suite.labels == label).nonzero()[:, 0], digits.images[digits.labels == label]
        images[rows] = own[torch.arange(len(rows)) % len(own)]
    shifts = [*suite.shifts, Shift("usps", "usps", "unseen")]
    return Suite(suite.versions | {"usps": images}, suite.labels, shifts)


def main() -> None:
    folder, study = (
        Path(os.environ["LAYERWATCH_DATA"]),
        Study.of({"default": {"method": "default"}}),
    )
    protocol, tables = Protocol(REFERENCE), {}
    for name, (subject, data) in {
        "CIFAR-10, ResNet-18": trained("cifar10"),
        "CIFAR-10, ResNet-20": trained_resnet20(folder),
        "MNIST, ResNet-18": trained("mnist"),
    }.items():
        suite = unseen_suite(data[-(REFERENCE + POOL) :], seed=0)
        suite = with_usps(suite, usps(folder)) if "MNIST" in name else suite
        reference, pool = protocol.split(len(suite.labels), 0)
        readings, detectors = study.fit(subject, suite.versions[CLEAN][reference])
        # Only the pool's shifted images are needed.
        few = {
            key: images if key == CLEAN else images[pool] for key, images in suite.versions.items()
        }
        values = read_suite(subject, Suite(few, suite.labels, suite.shifts), readings)
        read = values.versions["channels"]
        read |= {key: read[CLEAN].index_copy(0, pool, read[key]) for key in few if key != CLEAN}
        tables[name] = accuracy_table(suite, protocol, readings, detectors, values)
    windows = pd.concat(tables, names=["case"]).reset_index(level="case")
    publish("accuracy_by_shift", windows.query("delta == 1"))
    cases = tables | {"USPS alone": windows.query("shift == 'usps'"), "All": windows}
    publish("accuracy", pd.DataFrame([{"case": k} | accuracy_errors(v) for k, v in cases.items()]))


if __name__ == "__main__":
    main()
