"""Data sets that are one file, or one folder, here or in a bucket. Each is written atomically."""

import base64
import io
from typing import Any, NewType

import pandas as pd
from kedro.io import AbstractDataset
from PIL import Image

import layerwatch.benchmark.grid  # noqa: F401  Registers every class that archives hold.
from layerwatch.files.places import Place
from layerwatch.files.spreadsheets import from_csv, to_csv

# Kedro-Viz tells the kinds of preview by these names.
TablePreview = NewType("TablePreview", dict[str, Any])
ImagePreview = NewType("ImagePreview", str)


class PlacedDataset(AbstractDataset[Any, Any]):
    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self.place = Place(filepath)
        self.metadata = metadata

    def _exists(self) -> bool:
        return self.place.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.place.url}


class ArchiveDataset(PlacedDataset):
    """Tensors and Layerwatch's own objects, without pickle."""

    def load(self) -> Any:
        return self.place.load()

    def save(self, data: Any) -> None:
        self.place.save(data)


class TableDataset(PlacedDataset):
    """A table as CSV."""

    def load(self) -> pd.DataFrame:
        return from_csv(self.place.read().decode())

    def save(self, data: pd.DataFrame) -> None:
        self.place.write(to_csv(data))

    def preview(self, nrows: int = 40) -> TablePreview:
        shown = self.load().head(nrows).round(3).astype(object).fillna("")
        return TablePreview(shown.to_dict(orient="split"))


class PageDataset(PlacedDataset):
    """Text, such as HTML."""

    def load(self) -> str:
        return self.place.read().decode()

    def save(self, data: str) -> None:
        self.place.write(data)


class FiguresDataset(PlacedDataset):
    """A folder of PNG files by name. Figures of an earlier run do not stay."""

    def load(self) -> dict[str, bytes]:
        return {name: (self.place / name).read() for name in self._names()}

    def save(self, data: dict[str, bytes]) -> None:
        for name, png in data.items():
            (self.place / name).write(png)
        for name in set(self._names()) - data.keys():
            (self.place / name).delete()

    def _names(self) -> list[str]:
        return [name for name in self.place.files() if name.endswith(".png") and "/" not in name]

    def preview(self) -> ImagePreview:
        """All figures, one below the other."""
        figures = [Image.open(io.BytesIO(png)) for png in self.load().values()]
        size = max(one.width for one in figures), sum(one.height for one in figures)
        sheet, top, png = Image.new("RGB", size, "white"), 0, io.BytesIO()
        for figure in figures:
            sheet.paste(figure, (0, top))
            top += figure.height
        sheet.save(png, "png")
        return ImagePreview(base64.b64encode(png.getvalue()).decode())
