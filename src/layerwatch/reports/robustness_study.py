"""The report of the pipeline `robustness`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from layerwatch.reports import figures
from layerwatch.reports.pages import render


def robustness_report(
    tables: Mapping[str, pd.DataFrame],
    samples: Mapping[str, np.ndarray],
    facts: Mapping[str, object],
) -> tuple[str, dict[str, bytes]]:
    """The page, and its figures by file name."""
    measured = tables["robustness"]
    clean = measured.drop_duplicates(["model", "norm"])
    curves = pd.concat(
        [clean.assign(epsilon=0, attacked=clean["clean"], certified=clean["clean"]), measured]
    )
    bounds = curves.melt(
        ["model", "norm", "epsilon"], ["attacked", "certified"], "bound", "accuracy"
    )
    bounds["panel"] = bounds["norm"] + ", " + bounds["bound"]
    pictures = {
        "robustness.png": figures.accuracy_panels(bounds, "panel", "epsilon", columns=4),
        "natural.png": figures.accuracy_panels(
            tables["natural"], "corruption", "strength", columns=5
        ),
    }
    counts = tables["changes"].groupby(["fault", "action"]).size().reset_index(name="rows")
    records = {
        name: table.to_dict("records") for name, table in {**tables, "changes": counts}.items()
    }
    return render(
        "robustness_study.html", pictures=pictures, samples=samples, **records, **facts
    ), pictures
