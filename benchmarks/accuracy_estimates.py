"""Errors of estimated accuracy, on shifts whose family was left out of fitting.

Needs LAYERWATCH_DATA, and the stage `train_model` of `--env=mnist` and `--env=cifar10`.
"""

import os
from pathlib import Path

import pandas as pd
import torch
from common import DATA, configured_methods, publish, trained
from other_networks import trained_resnet20, usps

from layerwatch.corruptions.draws import Draws
from layerwatch.corruptions.natural import natural
from layerwatch.detectors.fitting import Fitting
from layerwatch.files.image_sets import ImageSet, to_bytes
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.studies.accuracy import accuracy_errors, accuracy_table
from layerwatch.studies.failing_loudly import failing_loudly
from layerwatch.studies.grid import read_suite, reference_of
from layerwatch.studies.suite import CLEAN, Protocol, Shift, Suite
from layerwatch.studies.unseen_shifts import unseen_suite

REFERENCE, POOL = 4000, 1000


def all_shifts(subject: ImageClassifier, pool: ImageSet, digits: ImageSet | None) -> Suite:
    grid = failing_loudly(subject, pool, 0.1, 0, DATA / "02_intermediate/attacks")
    unseen, unit = unseen_suite(pool, seed=0), pool.images / 255
    more = {name: to_bytes(natural(unit, name, 4, Draws(0))) for name in ("rain", "snow")}
    shifts = [*grid.shifts, *unseen.shifts, *(Shift(name, name, "weather") for name in more)]
    if digits is not None:  # Each row gets a USPS digit of its own class.
        more["usps"] = pool.images.clone()
        for label in range(10):
            rows, own = pool.labels == label, digits.images[digits.labels == label]
            more["usps"][rows] = own[torch.arange(rows.sum()) % len(own)]
        shifts.append(Shift("usps", "usps", "usps"))
    return Suite(grid.versions | unseen.versions | more, pool.labels, shifts)


def measure(subject: ImageClassifier, data: ImageSet, digits: ImageSet | None) -> tuple:
    """The arguments of `accuracy_table`. Only the pool's images are shifted and read."""
    protocol = Protocol(REFERENCE)
    reference, pool = protocol.split(len(data), 0)
    wanted = ("default", "default_blind/noise", "default_blind/geometry")
    study = Fitting.of({name: configured_methods()[name] for name in wanted})
    readings, detectors = study.fit(
        subject.network, reference_of(subject, data.images[reference], data.labels[reference])
    )
    few = all_shifts(subject, data[pool], digits)
    suite = Suite(few.versions | {CLEAN: data.images}, data.labels, few.shifts)
    values = read_suite(subject, suite, readings)
    read = values.versions["channels"]
    read |= {key: read[CLEAN].index_copy(0, pool, read[key]) for key in read if key != CLEAN}
    return suite, protocol, detectors, values


def main() -> None:
    folder, tables = Path(os.environ["LAYERWATCH_DATA"]), {}
    for name, (subject, data) in {
        "CIFAR-10, ResNet-18": trained("cifar10"),
        "CIFAR-10, ResNet-20": trained_resnet20(folder),
        "MNIST, ResNet-18": trained("mnist"),
    }.items():
        parts = measure(
            subject, data[-(REFERENCE + POOL) :], usps(folder) if "MNIST" in name else None
        )
        families = {shift.name: shift.family for shift in parts[0].shifts}
        table = accuracy_table(*parts)
        tables[name] = table.assign(family=table["shift"].map(families))
    windows = pd.concat(tables, names=["case"]).reset_index(level="case")
    publish("accuracy_by_shift", windows.query("delta == 1"))
    kinds = windows["family"].replace(["noise", "geometry", "balance"], "grid")
    cases = dict(list(windows.groupby(kinds))) | tables | {"All": windows}
    publish("accuracy", pd.DataFrame([{"case": k} | accuracy_errors(v) for k, v in cases.items()]))


if __name__ == "__main__":
    main()
