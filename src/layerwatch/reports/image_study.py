"""The report of the image track."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from layerwatch.reports import figures
from layerwatch.reports.pages import render

_DRAWN = ("default", "default_blind", "ks_boost", "bbsd_full", "bbsd")


def image_report(
    tables: Mapping[str, pd.DataFrame],
    samples: Mapping[str, np.ndarray],
    facts: Mapping[str, object],
) -> tuple[str, dict[str, bytes]]:
    """The page, and its figures by file name."""
    methods = list(tables["summary"]["method"])
    drawn = [method for method in _DRAWN if method in methods] or methods
    pictures = {
        "power.png": figures.power_curves(tables["by_size"], drawn),
        "power_by_shift.png": figures.power_by_shift(tables["by_shift"], drawn),
    }
    if len(tables["importance"]):
        pictures["importance.png"] = figures.importance_heat_map(tables["importance"])
    if len(tables["accuracy"]):
        pictures["accuracy.png"] = figures.accuracy_estimates(tables["accuracy"])
    records = {name: table.to_dict("records") for name, table in tables.items()}
    sizes = sorted(tables["by_size"]["n"].unique())
    page = render(
        "image_study.html", pictures=pictures, samples=samples, sizes=sizes, **records, **facts
    )
    return page, pictures
