"""Summarise the grid's tests."""

import numpy as np
import pandas as pd
from scipy import stats

from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.models.training import predict
from layerwatch.studies.suite import CLEAN, Protocol, Suite, shifted_pool

_CELL = ["method", "shift", "delta", "n"]


def power_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Each cell's share of alarms; for the shift `none`, that is the false-alarm rate."""
    return runs.groupby(_CELL, sort=False)["alarm"].agg(runs="size", power="mean").reset_index()


def _by_split(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Mean power for each value of `keys`, with a column a split. Every cell weighs the same."""
    cells = runs[runs["shift"] != CLEAN].groupby([*_CELL, "split"], sort=False)["alarm"].mean()
    return cells.groupby([*keys, "split"], sort=False).mean().unstack("split", sort=False)


def _interval(by_split: pd.DataFrame, name: str) -> pd.DataFrame:
    """The mean, and the half-width of its 95% t-interval across splits."""
    margin = by_split.sem(axis=1) * stats.t.ppf(0.975, by_split.shape[1] - 1)
    return pd.DataFrame({name: by_split.mean(axis=1), f"{name}_margin": margin})


def mean_power(runs: pd.DataFrame, *keys: str) -> pd.DataFrame:
    return _interval(_by_split(runs, ["method", *keys]), "power").reset_index()


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean power and false-alarm rate."""
    clean = runs[runs["shift"] == CLEAN].groupby(["method", "split"])["alarm"]
    false_alarms = _interval(clean.mean().unstack("split"), "false_alarms")
    false_alarms["clean_windows"] = clean.size().groupby("method").sum()
    return mean_power(runs).join(false_alarms, on="method")


def differences(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Power less the baseline's, paired by split, for each shift and size and for `all`."""
    cell = ["shift", "delta", "n"]
    shared = runs.merge(runs.loc[runs["method"] == baseline, cell].drop_duplicates())
    cells = _by_split(shared, ["method", "shift", "n"])
    gaps = cells.drop(baseline, level="method").sub(cells.xs(baseline, level="method"))
    by_cell = _interval(gaps, "difference").reset_index()
    overall = _interval(gaps.groupby("method").mean(), "difference").reset_index()
    table = pd.concat([by_cell, overall.assign(shift="all", n=0)], ignore_index=True)
    table["significant"] = table["difference"].abs() > table["difference_margin"]
    return table[["method", "shift", "n", "difference", "difference_margin", "significant"]]


def harm(
    subject: ImageClassifier, suite: Suite, protocol: Protocol, tolerance: float
) -> pd.DataFrame:
    """The accuracy under each shift, which is harmful if it costs more than `tolerance`."""
    right = {
        name: predict(subject, images) == suite.labels for name, images in suite.versions.items()
    }
    generator = np.random.default_rng(protocol.seed)
    clean = float(right[CLEAN].double().mean())
    rows = [(CLEAN, 0.0, clean)]
    for shift in suite.shifts:
        for delta in protocol.deltas:
            positions, replaced = shifted_pool(shift, delta, suite.labels.numpy(), generator)
            mixed = np.where(replaced, right[shift.version][positions], right[CLEAN][positions])
            rows.append((shift.name, delta, mixed.mean()))
    table = pd.DataFrame(rows, columns=["shift", "delta", "accuracy"])
    return table.assign(harmful=clean - table["accuracy"] > tolerance)
