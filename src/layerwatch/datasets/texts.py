"""The sources of the translation track."""

from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset, DatasetError

from layerwatch.files.parallel_text import load_pairs, read_columns, unseen_in
from layerwatch.files.text_sets import TextSet, documents_folder, load_text_set

# The reference's lines, each shift's by name, and the pairs to train a translator on.
TextSource = tuple[TextSet, dict[str, TextSet], TextSet]


class TextSetsDataset(AbstractDataset[None, TextSource]):
    """A source is a public set or a file. `training` loses each line that the study may read."""

    def __init__(
        self,
        reference: str,
        shifts: dict[str, str],
        language: str,
        training: str | list[str] | None = None,
        downloads: str = "data/01_raw",
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self._reference, self._shifts = reference, shifts
        self._training = [training] if isinstance(training, str) else training or []
        self.language, self._downloads = language, Path(downloads)
        self.metadata = metadata

    def load(self) -> TextSource:
        clean = self.clean_lines()
        shifts = {name: self._read(source) for name, source in self._shifts.items()}
        pairs = load_pairs(self._training, self.language)
        return clean, shifts, unseen_in(pairs, [clean, *shifts.values(), *self._documents()])

    def _documents(self) -> list[TextSet]:
        folder = documents_folder() if self._training else None
        paths = sorted(folder.glob("*.tsv")) if folder else []
        return [read_columns(path, self.language) for path in paths]

    def clean_lines(self) -> TextSet:
        return self._read(self._reference)

    def _read(self, source: str) -> TextSet:
        return load_text_set(source, self.language, self._downloads)

    def save(self, data: None) -> None:
        raise DatasetError("A source of text is read-only.")

    def _describe(self) -> dict[str, Any]:
        return {"reference": self._reference, "shifts": self._shifts, "language": self.language}
