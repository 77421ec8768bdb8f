"""The report of the translation track."""

from collections.abc import Mapping

import pandas as pd

from layerwatch.reports import figures
from layerwatch.reports.pages import render


def text_report(
    tables: Mapping[str, pd.DataFrame], facts: Mapping[str, object]
) -> tuple[str, dict[str, bytes]]:
    """The page, and its figures by file name."""
    by_size, importance = tables["by_size"], tables["importance"]
    pictures = {"power.png": figures.power_by_shift(by_size, list(by_size["method"].unique()))}
    if len(tables["quality"]):
        pictures["quality.png"] = figures.quality_curves(tables["quality"])
    if len(importance):
        rows = pd.concat([importance.assign(output="both"), importance])
        rows["method"] += ", " + rows["output"]
        shares = rows.groupby(["method", "block"], sort=False)["importance"].sum().reset_index()
        pictures["importance.png"] = figures.importance_heat_map(shares)
    page = render(
        "text_study.html",
        pictures=pictures,
        sizes=sorted(by_size["n"].unique()),
        cells=by_size.set_index(["shift", "method", "n"])["power"].to_dict(),
        by_output=importance.groupby(["method", "output"])["importance"].sum().to_dict(),
        **{name: table.to_dict("records") for name, table in tables.items()},
        **facts,
    )
    return page, pictures
