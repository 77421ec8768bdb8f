"""Estimates of accuracy beside the truth, and beside two published baselines."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from layerwatch.detectors.accuracy.estimate import TOLERANCE
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.studies.grid import Values
from layerwatch.studies.suite import CLEAN, NO_SHIFT, Protocol, Suite, shifted_pool

_LARGEST_WINDOW = 1000
_COLUMNS = ["shift", "delta", "n", "accuracy", "estimate", "low", "high", "atc", "confidence"]


def accuracy_table(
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
        if (estimator := fitted.accuracy) is None:
            break
        versions = values.versions[fitted.settings.method.reads]
        threshold = _atc_threshold(
            versions[CLEAN][reference, -estimator.classes :], suite.labels[reference]
        )
        for delta in protocol.deltas if shift is not NO_SHIFT else [0.0]:
            kept, replaced = shifted_pool(shift, delta, suite.labels[pool].numpy(), generator)
            marks, chosen = torch.from_numpy(replaced)[:, None], pool[kept]
            window = versions[shift.version][chosen].where(marks, versions[CLEAN][chosen])
            softmax = window[:, -estimator.classes :]
            signs = fitted.reduce(window[:, fitted.aggregator.columns])["correctness"]
            estimate = estimator.estimate(signs, TOLERANCE, shifted=True)
            truth = float((softmax.argmax(1) == suite.labels[chosen]).double().mean())
            atc = float((_negative_entropy(softmax) > threshold).double().mean())
            ours = estimate.value, estimate.low, estimate.high
            rows.append(
                (shift.name, delta, len(chosen), truth, *ours, atc, float(softmax.amax(1).mean()))
            )
    return pd.DataFrame(rows, columns=_COLUMNS)


def _negative_entropy(softmax: torch.Tensor) -> torch.Tensor:
    return torch.xlogy(softmax, softmax).sum(1)


def _atc_threshold(softmax: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Garg et al. (2022): as many reference examples score below it as are wrong."""
    return _negative_entropy(softmax).quantile((softmax.argmax(1) != labels).float().mean())


def accuracy_errors(table: pd.DataFrame) -> dict[str, float]:
    """Mean absolute errors on the shifted windows, and how often the interval holds the truth."""
    rows = table[table["shift"] != CLEAN]
    errors = {
        name: (rows[name] - rows["accuracy"]).abs().mean()
        for name in ("estimate", "atc", "confidence")
    }
    return errors | {"coverage": rows["accuracy"].between(rows["low"], rows["high"]).mean()}
