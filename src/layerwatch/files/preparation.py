"""How the contents of files become a model's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from layerwatch.errors import InputError


@dataclass(frozen=True)
class Preparation:
    """Stored with a detector, so that a window is prepared as its reference was.

    `size` is the side that images are scaled and cropped to. `mean` and `deviation` apply to
    pixels from 0 to 1. `columns` are the table columns that are read, in order. Sounds are
    resampled to `sample_rate`.
    """

    size: int | None = None
    channels: int | None = None
    mean: Sequence[float] = (0.0,)
    deviation: Sequence[float] = (1.0,)
    columns: Sequence[str] | None = None
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        if min(self.deviation) <= 0:
            raise InputError(f"The deviation must be positive, not {list(self.deviation)}.")

    def require_order(self, columns: list[str]) -> None:
        """A model takes columns by their place, so the same names must come in the same order."""
        usual = list(self.columns or ())
        columns = [name for name in columns if name in usual]
        if columns != usual and sorted(columns) == sorted(usual):
            raise InputError(f"The columns are {columns}, but the reference's order is {usual}.")

    def normalize(self, images: torch.Tensor) -> torch.Tensor:
        """Take images of shape (..., C, H, W) from the unit range to the model's."""
        if {len(self.mean), len(self.deviation)} - {1, images.shape[-3]}:
            raise InputError(
                f"The images have {images.shape[-3]} channels, but the mean is {list(self.mean)} "
                f"and the deviation {list(self.deviation)}."
            )
        mean, deviation = (images.new_tensor(x).view(-1, 1, 1) for x in (self.mean, self.deviation))
        return (images - mean) / deviation
