"""Estimates of accuracy beside the truth, and beside the published baselines."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from layerwatch.activations.sensors import CLASSES, runs_of
from layerwatch.detectors.accuracy.judge import worth_keeping
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.verdict import judge_window
from layerwatch.detectors.window import read_window
from layerwatch.models.subject import Subject
from layerwatch.studies.accuracy_baselines import published_estimates
from layerwatch.studies.grid import Values
from layerwatch.studies.suite import CLEAN, NO_SHIFT, Protocol, Suite, shifted_pool

_LARGEST_WINDOW = 1000
METHODS = ["estimate", "atc", "cott", "confidence"]


def accuracy_table(
    subject: Subject,
    suite: Suite,
    protocol: Protocol,
    detectors: Mapping[str, FittedDetector],
    values: Values,
) -> pd.DataFrame:
    """On the first split. A shift's estimate is by `default_blind/<family>` if that exists."""
    reference, pool = protocol.split(len(suite.labels), 0)
    pool, generator, rows = pool[:_LARGEST_WINDOW], np.random.default_rng(0), []
    for shift in (NO_SHIFT, *suite.shifts) if "default" in detectors else ():
        fitted = detectors.get(f"default_blind/{shift.family}", detectors["default"])
        reads = fitted.settings.method.reads
        columns = runs_of(values.sensors[reads].sources).get(CLASSES)
        if fitted.accuracy is None or columns is None:
            break
        softmaxes = {name: one[:, columns] for name, one in values.versions[reads].items()}
        for delta in protocol.deltas if shift is not NO_SHIFT else [0.0]:
            kept, replaced = shifted_pool(shift, delta, suite.labels[pool].numpy(), generator)
            marks, chosen = torch.from_numpy(replaced), pool[kept]
            images, softmax = (one[CLEAN][chosen] for one in (suite.versions, softmaxes))
            images[marks] = suite.versions[shift.version][chosen[marks]]
            softmax[marks] = softmaxes[shift.version][chosen[marks]]
            window = read_window(
                subject.network, fitted, subject.inputs(images), worth_keeping(fitted)
            )
            assert (ours := judge_window(subject.network, fitted, window).accuracy) is not None
            truth = float((softmax.argmax(1) == suite.labels[chosen]).double().mean())
            rows.append(
                {"shift": shift.name, "delta": delta, "n": len(chosen), "accuracy": truth}
                | {"estimate": ours.value, "low": ours.low, "high": ours.high}
                | published_estimates(softmaxes[CLEAN][reference], suite.labels[reference], softmax)
            )
    return pd.DataFrame(
        rows, columns=["shift", "delta", "n", "accuracy", "estimate", "low", "high", *METHODS[1:]]
    )


def accuracy_errors(table: pd.DataFrame) -> dict[str, float]:
    """Mean absolute errors on the shifted windows, and how often the interval holds the truth."""
    rows = table[table["shift"] != CLEAN]
    errors = {name: (rows[name] - rows["accuracy"]).abs().mean() for name in METHODS}
    return errors | {"coverage": rows["accuracy"].between(rows["low"], rows["high"]).mean()}
