"""What a model's inputs look like, learnt from the reference and required of each window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from layerwatch.activations.batch import MASK, Batch
from layerwatch.errors import InputError
from layerwatch.files.archive import storable

Kind = Literal["image", "tokens", "table", "signal"]

_MAIN_KEYS = ("pixel_values", "input_ids", "input_values", "input_features")
_WIDEST_TABLE = 1024
_SMALLEST_IMAGE = 8
_BATCH_VALUES = 3 * 2**18
_TOKEN_COST = 256


@storable
@dataclass(frozen=True)
class InputForm:
    """`main` is the input that gets summarised and corrupted; `shape` is one example of it."""

    kind: Kind
    main: str
    shape: tuple[int, ...]
    number_type: str
    ranks: dict[str, int]
    time_first: bool
    batch_size: int

    @classmethod
    def of(cls, batches: Sequence[Batch], time_first: bool, batch_size: int | None) -> "InputForm":
        tensors = batches[0].tensors
        named = [key for key in _MAIN_KEYS if key in tensors]
        main = named[0] if named else max(tensors, key=lambda k: (k != MASK, tensors[k].numel()))
        shapes = {
            tuple(batch.tensors[main].shape[1:]) for batch in batches if main in batch.tensors
        }
        shape, number_type = tuple(tensors[main].shape[1:]), _number_type(tensors[main])
        kind = _kind(shape, number_type, fixed=len(shapes) == 1)
        cost = max(1, *map(math.prod, shapes)) * (_TOKEN_COST if kind == "tokens" else 1)
        largest = 64 if kind == "tokens" else 1024
        batch_size = batch_size or min(largest, max(8, _BATCH_VALUES // cost))
        ranks = {key: tensor.ndim - 1 for key, tensor in tensors.items()}
        return cls(kind, main, shape, number_type, ranks, time_first, batch_size)

    @property
    def channels_last(self) -> bool:
        return _channels_last(self.shape)

    def as_images(self, main: torch.Tensor) -> torch.Tensor:
        """View image inputs as (N, C, H, W)."""
        if main.ndim == 3:
            return main[:, None]
        return main.permute(0, 3, 1, 2) if self.channels_last else main

    def from_images(self, images: torch.Tensor) -> torch.Tensor:
        """Undo `as_images`."""
        if len(self.shape) == 2:
            return images[:, 0]
        return images.permute(0, 2, 3, 1) if self.channels_last else images

    def check(self, batch: Batch) -> Batch:
        """Refuse a batch that is unlike the reference, or that holds NaN or infinity."""
        if batch.tensors.keys() != self.ranks.keys():
            raise InputError(
                f"Row {batch.rows[0]} has the inputs {_names(batch.tensors)}, "
                f"but the reference has {_names(self.ranks)}."
            )
        main = batch.tensors[self.main]
        if not self._fits(tuple(main.shape[1:])):
            raise InputError(
                f"Row {batch.rows[0]} has the shape {tuple(main.shape[1:])}, "
                f"but the reference's examples have {self.shape}."
            )
        if _number_type(main) != self.number_type:
            raise InputError(
                f"Row {batch.rows[0]} holds {_number_type(main)} values, but the reference holds "
                f"{self.number_type} values. Prepare both in the same way."
            )
        for tensor in batch.tensors.values():
            if (index := first_not_finite(tensor)) is not None:
                raise InputError(f"Row {batch.rows[index]} holds NaN or infinity.")
        return batch

    def _fits(self, shape: tuple[int, ...]) -> bool:
        if len(shape) != len(self.shape) or 0 in shape:
            return False
        if self.kind == "image" and len(shape) == 3:
            axis = -1 if self.channels_last else 0
            return shape[axis] == self.shape[axis]
        return self.kind != "table" or shape == self.shape


def first_not_finite(tensor: torch.Tensor) -> int | None:
    """The first index along axis 0 with NaN or infinity."""
    # A finite sum clears the whole tensor in one quick pass.
    if not tensor.is_floating_point() or tensor.sum().isfinite():
        return None
    bad = (~tensor.isfinite()).reshape(len(tensor), -1).any(1).nonzero()
    return int(bad[0]) if len(bad) else None


def _names(keys: Sequence[str] | dict[str, int] | dict[str, torch.Tensor]) -> list[str]:
    return [key or "one unnamed tensor" for key in keys]


def _number_type(tensor: torch.Tensor) -> str:
    if tensor.is_floating_point():
        return "float"
    return "uint8" if tensor.dtype == torch.uint8 else "integer"


def _channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] <= 4 < shape[0]


def _kind(shape: tuple[int, ...], number_type: str, fixed: bool) -> Kind:
    if number_type == "integer":
        return "tokens"
    sides = shape[:2] if _channels_last(shape) else shape[-2:]
    square = len(shape) == 2 and fixed and shape[0] == shape[1] >= 2 * _SMALLEST_IMAGE
    if square or (len(shape) == 3 and min(sides) >= _SMALLEST_IMAGE):
        return "image"
    is_table = len(shape) <= 1 and fixed and math.prod(shape) <= _WIDEST_TABLE
    return "table" if is_table else "signal"
