"""Data sets that are one file, or one folder, here or in a bucket. Each is written atomically."""

import base64
import io
from typing import Any, NewType

import pandas as pd
from kedro.io import AbstractDataset
from PIL import Image

from layerwatch.files.locations import Location
from layerwatch.files.spreadsheets import from_csv, to_csv
from layerwatch.storage.archive import load_archive, save_archive

# Kedro-Viz tells the kinds of preview by these names.
TablePreview = NewType("TablePreview", dict[str, Any])
ImagePreview = NewType("ImagePreview", str)


class StoredDataset(AbstractDataset[Any, Any]):
    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self.location = Location(filepath)
        self.metadata = metadata

    def _exists(self) -> bool:
        return self.location.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.location.url}


class ArchiveDataset(StoredDataset):
    """Tensors and Layerwatch's own objects, without pickle."""

    def load(self) -> Any:
        return load_archive(self.location)

    def save(self, data: Any) -> None:
        save_archive(self.location, data)


class TableDataset(StoredDataset):
    """A table as CSV."""

    def load(self) -> pd.DataFrame:
        return from_csv(self.location.read().decode())

    def save(self, data: pd.DataFrame) -> None:
        self.location.write(to_csv(data))

    def preview(self, nrows: int = 40) -> TablePreview:
        shown = self.load().head(nrows).round(3).astype(object).fillna("")
        return TablePreview(shown.to_dict(orient="split"))


class PageDataset(StoredDataset):
    """Text, such as HTML."""

    def load(self) -> str:
        return self.location.read().decode()

    def save(self, data: str) -> None:
        self.location.write(data)


class FolderDataset(StoredDataset):
    """The content of a folder's files by name. Those of an earlier run do not stay."""

    suffix = ""

    def load(self) -> dict[str, bytes]:
        return {name: (self.location / name).read() for name in self._names()}

    def save(self, data: dict[str, bytes]) -> None:
        for name, content in data.items():
            (self.location / name).write(content)
        for name in set(self._names()) - data.keys():
            (self.location / name).delete()

    def _names(self) -> list[str]:
        names = self.location.files()
        return [name for name in names if name.endswith(self.suffix) and "/" not in name]


class FiguresDataset(FolderDataset):
    """A folder of PNG files."""

    suffix = ".png"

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
