"""Run NannyML, in its own environment, on the windows that table_peers.py exported."""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml

NUMBERS = ["AGEP", "predicted_probability"]
CONFIGURATIONS = {
    "NannyML, columns": ("tests", "missing", "unseen"),
    "NannyML, distances": ("distances", "missing", "unseen"),
    "NannyML, reconstruction": ("reconstruction",),
    "NannyML, all": ("tests", "missing", "unseen", "reconstruction"),
}


def calculators(names: list[str], size: int) -> dict:
    categories = [name for name in names if name not in NUMBERS]

    def univariate(continuous: str, categorical: str) -> nannyml.UnivariateDriftCalculator:
        return nannyml.UnivariateDriftCalculator(
            names,
            treat_as_categorical=categories,
            continuous_methods=[continuous],
            categorical_methods=[categorical],
            chunk_size=size,
        )

    return {
        "tests": univariate("kolmogorov_smirnov", "chi2"),
        "distances": univariate("wasserstein", "jensen_shannon"),
        "missing": nannyml.MissingValuesCalculator(names, chunk_size=size),
        "unseen": nannyml.UnseenValuesCalculator(categories, chunk_size=size),
        "reconstruction": nannyml.DataReconstructionDriftCalculator(names, chunk_size=size),
    }


def main(folder: Path, size: int) -> None:
    warnings.simplefilter("ignore")
    reference, rows = (pd.read_parquet(folder / f"{x}.parquet") for x in ("reference", "windows"))
    rows, parts = rows.reset_index(drop=True), {}
    for name, calculator in calculators(list(reference), size).items():
        start = time.perf_counter()
        calculator.fit(reference)
        fitted = time.perf_counter()
        table = calculator.calculate(rows).filter(period="analysis").to_df()
        # All windows in one call is its quickest way.
        each = (time.perf_counter() - fitted) / len(table)
        values = table[[column for column in table if column[-1] == "value"]].to_numpy(float)
        parts[name] = values, fitted - start, each
    found = {}
    for name, used in CONFIGURATIONS.items():
        values, fits, tests = zip(*(parts[one] for one in used), strict=True)
        found[name] = np.hstack(values).tolist(), sum(fits), sum(tests)
    (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
