"""Data sets that are one file, or one folder, written atomically."""

from pathlib import Path
from typing import Any

import pandas as pd
from kedro.io import AbstractDataset

import layerwatch.benchmark.grid  # noqa: F401  Registers every class that archives hold.
from layerwatch.files.archive import load_archive, save_archive
from layerwatch.files.atomic import write_atomically
from layerwatch.files.spreadsheets import from_csv, to_csv


class _PathDataset(AbstractDataset[Any, Any]):
    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self._filepath = Path(filepath)
        self.metadata = metadata

    def _exists(self) -> bool:
        return self._filepath.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": str(self._filepath)}


class ArchiveDataset(_PathDataset):
    """Tensors and Layerwatch's own objects, without pickle."""

    def load(self) -> Any:
        return load_archive(self._filepath)

    def save(self, data: Any) -> None:
        save_archive(self._filepath, data)


class TableDataset(_PathDataset):
    """A table as CSV."""

    def load(self) -> pd.DataFrame:
        return from_csv(self._filepath.read_text(encoding="utf-8"))

    def save(self, data: pd.DataFrame) -> None:
        write_atomically(self._filepath, to_csv(data))


class PageDataset(_PathDataset):
    """Text, such as HTML."""

    def load(self) -> str:
        return self._filepath.read_text(encoding="utf-8")

    def save(self, data: str) -> None:
        write_atomically(self._filepath, data)


class FiguresDataset(_PathDataset):
    """A folder of PNG files by name. Figures of an earlier run do not stay."""

    def load(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self._filepath.glob("*.png")}

    def save(self, data: dict[str, bytes]) -> None:
        for name, png in data.items():
            write_atomically(self._filepath / name, png)
        for name in self.load().keys() - data.keys():
            (self._filepath / name).unlink()
