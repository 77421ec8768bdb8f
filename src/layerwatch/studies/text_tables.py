"""Summarise the translation track's tests."""

import pandas as pd
import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.studies import tables
from layerwatch.studies.grid import Values, evidence_of
from layerwatch.studies.suite import CLEAN, Protocol
from layerwatch.studies.text_suite import TextSuite

LARGEST_AVERAGED = 1000

_SUSPECTS = 5


def text_summary(runs: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Mean power on each set up to n = 1,000, and false alarms at those sizes.

    `miss_ratio` divides a method's misses by the baseline's, in the cells that both have.
    """
    runs = runs[runs["n"] <= LARGEST_AVERAGED]
    cells = tables.power_table(runs).query("shift != @CLEAN")
    misses = 1 - cells.pivot_table("power", ["shift", "delta", "n"], "method")
    shared = misses.dropna(subset=[baseline]).groupby("shift").mean()
    ratios = shared.div(shared[baseline], axis=0).stack().rename("miss_ratio")
    false_alarms = tables.summary(runs).drop(columns=["power", "power_margin"])
    table = tables.mean_power(runs, "shift").join(ratios, on=["shift", "method"])
    return table.merge(false_alarms, on="method")


def most_suspect(
    suite: TextSuite, protocol: Protocol, detector: FittedDetector, values: Values
) -> pd.DataFrame:
    """`set, score, text`: the first split's most suspect lines of each set."""
    pool = protocol.split(len(suite.versions[CLEAN]), 0)[1]
    found = []
    for name, lines in suite.versions.items():
        rows = suite.rows(name, pool)
        scores = detector.scores(evidence_of(detector, values, name, rows))
        best = torch.topk(scores, min(_SUSPECTS, len(scores)))
        texts = lines[rows[best.indices]].sources
        found += [(name, *pair) for pair in zip(best.values.tolist(), texts, strict=True)]
    return pd.DataFrame(found, columns=["set", "score", "text"])
