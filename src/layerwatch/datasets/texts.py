"""The sources of the translation track."""

from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset, DatasetError

from layerwatch.files.text_sets import TextSet, load_text_set


class TextSetsDataset(AbstractDataset[None, tuple[TextSet, dict[str, TextSet]]]):
    """The reference's lines, and each shift's by name. A source is a public set or a file."""

    def __init__(
        self,
        reference: str,
        shifts: dict[str, str],
        language: str,
        downloads: str = "data/01_raw",
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self._reference, self._shifts = reference, shifts
        self.language, self._downloads = language, Path(downloads)
        self.metadata = metadata

    def load(self) -> tuple[TextSet, dict[str, TextSet]]:
        shifts = {name: self._read(source) for name, source in self._shifts.items()}
        return self.clean_lines(), shifts

    def clean_lines(self) -> TextSet:
        return self._read(self._reference)

    def _read(self, source: str) -> TextSet:
        return load_text_set(source, self.language, self._downloads)

    def save(self, data: None) -> None:
        raise DatasetError("A source of text is read-only.")

    def _describe(self) -> dict[str, Any]:
        return {"reference": self._reference, "shifts": self._shifts, "language": self.language}
