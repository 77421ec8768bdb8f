"""Run Evidently, in its own environment, on the windows that table_peers.py exported.

Its tests are called directly, which is far quicker than its report. Both are timed.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

os.environ["DO_NOT_TRACK"] = "1"

from evidently import DataDefinition, Dataset, Report
from evidently.legacy.calculations.stattests import get_stattest
from evidently.legacy.core import ColumnType
from evidently.presets import DataDriftPreset

NUMBERS = ["AGEP", "predicted_probability"]
TESTS = {"p-values": ("ks", "chisquare"), "distances": ("wasserstein", "jensenshannon")}


def measures(reference: pd.DataFrame, window: pd.DataFrame, tests: str) -> list[float]:
    found = list(window.isna().mean())
    for name in reference:
        kind = ColumnType.Numerical if name in NUMBERS else ColumnType.Categorical
        sides = reference[name], window[name].dropna()
        test = get_stattest(*sides, kind, TESTS[tests][name not in NUMBERS])
        score = test(*sides, kind, None).drift_score
        found.append(score if tests == "distances" else -np.log(max(score, 1e-300)))
    # A p-value needs no standardising, so all of them are one measure.
    return found if tests == "distances" else [*found[: window.shape[1]], max(found)]


def main(folder: Path, size: int) -> None:
    warnings.simplefilter("ignore")
    reference, rows = (pd.read_parquet(folder / f"{x}.parquet") for x in ("reference", "windows"))
    windows = [rows[at : at + size] for at in range(0, len(rows), size)]
    categories = [name for name in reference if name not in NUMBERS]
    roles = DataDefinition(numerical_columns=NUMBERS, categorical_columns=categories)
    known, start = Dataset.from_pandas(reference, roles), time.perf_counter()
    for window in windows[:3]:
        Report([DataDriftPreset()]).run(Dataset.from_pandas(window, roles), known)
    report, found = (time.perf_counter() - start) / 3, {}
    for tests in TESTS:
        start = time.perf_counter()
        values = [measures(reference, window, tests) for window in windows]
        found[f"Evidently, {tests}"] = values, 0, (time.perf_counter() - start) / len(windows)
    found["Evidently, its report"] = values, 0, report
    (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
