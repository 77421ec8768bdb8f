"""What a model's inputs look like, learnt from the reference and required of each window."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from layerwatch.errors import InputError, RowError, unknown
from layerwatch.inputs.batch import MASK, Batch
from layerwatch.inputs.embedding import Embedding
from layerwatch.inputs.image import Image
from layerwatch.inputs.kind import Kind
from layerwatch.inputs.signal import Signal
from layerwatch.inputs.table import Table
from layerwatch.inputs.text import Text

# A new kind needs one entry here. The first that recognises the inputs is inferred.
KINDS: dict[str, type[Kind]] = {
    "text": Text,
    "image": Image,
    "table": Table,
    "embedding": Embedding,
    "signal": Signal,
}

_MAIN_KEYS = ("pixel_values", "input_ids", "input_values", "input_features")
_BATCH_VALUES = 3 * 2**18
_LONGEST_PREVIEW = 2000


@dataclass(frozen=True)
class InputForm:
    """`main` is the input that gets summarised and corrupted; `shape` is one example of it."""

    kind_name: str
    main: str
    shape: tuple[int, ...]
    number_type: str
    ranks: dict[str, int]
    time_first: bool
    batch_size: int

    @classmethod
    def of(
        cls, batches: Sequence[Batch], time_first: bool, batch_size: int | None, name: str | None
    ) -> "InputForm":
        """From the first batches. The kind is inferred unless its `name` is given."""
        tensors = batches[0].tensors
        named = [key for key in _MAIN_KEYS if key in tensors]
        main = named[0] if named else max(tensors, key=lambda k: (k != MASK, tensors[k].numel()))
        shapes = {tuple(one.tensors[main].shape[1:]) for one in batches if main in one.tensors}
        shape, number_type = tuple(tensors[main].shape[1:]), _number_type(tensors[main])
        fixed = len(shapes) == 1
        name = name or next(n for n in KINDS if KINDS[n](shape).recognises(number_type, fixed))
        if needed := (kind := KINDS[name](shape)).objection(number_type):
            raise InputError(
                f"The kind {name} needs {needed}, not {number_type} values of {shape}."
            )
        cost = max(1, *map(math.prod, shapes)) * kind.value_cost
        batch_size = batch_size or min(kind.largest_batch, max(8, _BATCH_VALUES // cost))
        ranks = {key: tensor.ndim - 1 for key, tensor in tensors.items()}
        return cls(name, main, shape, number_type, ranks, time_first, batch_size)

    @cached_property
    def kind(self) -> Kind:
        return KINDS[self.kind_name](self.shape)

    def corruptions(self, chosen: Iterable[str]) -> list[str]:
        """The chosen names, once they are known to be corruptions of this kind."""
        for name in chosen:
            if name not in (known := self.kind.named_corruptions()):
                raise unknown(f"{self.kind_name} corruption", name, known)
        return list(chosen)

    def preview(self, example: Batch, tokenizer: Any) -> Any:
        """One example as text, or as an 8-bit image of shape (H, W, C)."""
        tensors = {key: tensor.cpu() for key, tensor in example.tensors.items()}
        shown = example.texts or [
            self.kind.preview(tensors[self.main], tensors.get(MASK), tokenizer)
        ]
        return shown[0][:_LONGEST_PREVIEW] if isinstance(shown[0], str) else shown[0]

    def check(self, batch: Batch) -> Batch:
        """Refuse a batch that is unlike the reference, or that holds NaN or infinity."""
        if batch.tensors.keys() != self.ranks.keys():
            given, usual = (
                [k or "one unnamed tensor" for k in one] for one in (batch.tensors, self.ranks)
            )
            raise RowError(batch.rows[0], f"has the inputs {given}, but the reference has {usual}.")
        main = batch.tensors[self.main]
        shape = tuple(main.shape[1:])
        if len(shape) != len(self.shape) or 0 in shape or not self.kind.fits(shape):
            cause = f"has the shape {shape}, but the reference's examples have {self.shape}."
            raise RowError(batch.rows[0], cause)
        if _number_type(main) != self.number_type:
            raise RowError(
                batch.rows[0],
                f"holds {_number_type(main)} values, but the reference holds "
                f"{self.number_type} values. Prepare both in the same way.",
            )
        for tensor in batch.tensors.values():
            if (index := first_not_finite(tensor)) is not None:
                raise RowError(batch.rows[index], "holds NaN or infinity.")
        return batch


def first_not_finite(tensor: torch.Tensor) -> int | None:
    """The first index along axis 0 with NaN or infinity."""
    # A finite sum clears the whole tensor in one quick pass.
    if not tensor.is_floating_point() or tensor.sum().isfinite():
        return None
    bad = (~tensor.isfinite()).reshape(len(tensor), -1).any(1).nonzero()
    return int(bad[0]) if len(bad) else None


def _number_type(tensor: torch.Tensor) -> str:
    if tensor.is_floating_point():
        return "float"
    return "uint8" if tensor.dtype == torch.uint8 else "integer"
