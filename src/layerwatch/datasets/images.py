"""The source of the image track."""

from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset, DatasetError

from layerwatch.files.image_sets import IMAGE_SETS, ImageSet, load_image_set
from layerwatch.files.images import image_paths


class ImageSetDataset(AbstractDataset[None, ImageSet]):
    """Labelled images: `digits`, `mnist`, `cifar10`, an .npz file or a folder of classes."""

    def __init__(
        self,
        source: str,
        downloads: str = "data/01_raw",
        size: int | None = None,
        channels: int | None = None,
        classes: list[Any] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self._source, self._downloads = source, Path(downloads)
        self._size, self._channels, self.classes = size, channels, classes
        self.metadata = metadata

    def load(self) -> ImageSet:
        return load_image_set(
            self._source, self._downloads, self._size, self._channels, self.classes
        )

    def class_names(self) -> list[Any] | None:
        """As they were listed, or as the source's subfolders are named."""
        folder = Path(self._source)
        if self.classes or self._source in IMAGE_SETS or not folder.is_dir():
            return self.classes
        return list(
            dict.fromkeys(path.relative_to(folder).parts[0] for path in image_paths(folder))
        )

    def save(self, data: None) -> None:
        raise DatasetError("A source of images is read-only.")

    def _describe(self) -> dict[str, Any]:
        return {"source": self._source, "size": self._size, "channels": self._channels}
