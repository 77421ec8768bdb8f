"""Show results in Prefect's UI."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from prefect.artifacts import create_image_artifact, create_link_artifact, create_table_artifact

from layerwatch.datasets.files import FiguresDataset, PageDataset, StoredDataset, TableDataset
from layerwatch.files.locations import Location, store_root
from layerwatch.lifecycle.serving import REPORTS
from layerwatch.reports.pages import png_uri

_MOST_ROWS = 200


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())


def show_table(name: str, rows: Iterable[Mapping[str, Any]]) -> None:
    plain = [{key: _cell(value) for key, value in row.items()} for row in rows]
    if plain:
        create_table_artifact(plain[:_MOST_ROWS], _key(name))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        if math.isfinite(value):
            return round(value, 4)
        return None if math.isnan(value) else str(value)  # JSON has no infinity.
    return value


def show_report(name: str, page: Location, link: str | None = None) -> None:
    """A browser follows no link from a web page to a file, so `serve` shows the pages."""
    reports, pages = f"{store_root()}/08_reporting/", os.environ.get("LAYERWATCH_PAGES")
    if pages and page.url.startswith(reports):
        link = f"{pages}/{REPORTS}/{page.url.removeprefix(reports)}"
    create_link_artifact(link or page.link, "The report", _key(name), f"Stored at `{page.link}`")


def show_outputs(datasets: Mapping[str, StoredDataset]) -> None:
    for name, dataset in datasets.items():
        if isinstance(dataset, TableDataset) and not name.endswith(".runs"):
            show_table(name, dataset.load().to_dict("records"))
        elif isinstance(dataset, PageDataset):
            show_report(name, dataset.location)
        elif isinstance(dataset, FiguresDataset):
            for file, png in dataset.load().items():
                create_image_artifact(png_uri(png), _key(f"{name}-{file}"))
