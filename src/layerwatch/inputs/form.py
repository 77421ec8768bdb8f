"""What a model's inputs look like, learnt from the reference and required of each window."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch.nn import functional

from layerwatch.errors import InputError, RowError, unknown
from layerwatch.inputs.batch import ASIDES, EMPTY, MASK, REAL, SOUND, Batch, Tensors, join, mask_of
from layerwatch.inputs.embedding import Embedding
from layerwatch.inputs.image import Image
from layerwatch.inputs.kind import Kind
from layerwatch.inputs.padding import Padding, describes_padding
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
_LARGEST_EXAMPLE = 2**27
_WIDEST_SIDE = 128


@dataclass(frozen=True)
class InputForm:
    """`main` is the input that gets summarised and corrupted; `shape` is one example of it.

    The `sides` are further inputs that are summarised: short rows of numbers, by their width. A
    table whose cells may be empty has `fills`, which stand for those in its summaries.
    """

    kind_name: str
    main: str
    shape: tuple[int, ...]
    number_type: str
    ranks: dict[str, int]
    time_first: bool
    batch_size: int
    sides: dict[str, int] = field(default_factory=dict)
    padding: Padding | None = None
    fills: torch.Tensor | None = None

    @classmethod
    def of(
        cls, batches: Sequence[Batch], time_first: bool, batch_size: int | None, name: str | None
    ) -> InputForm:
        """From the first batches. The kind is inferred unless its `name` is given."""
        tensors = {key: one for key, one in batches[0].tensors.items() if key not in ASIDES}
        named = [key for key in _MAIN_KEYS if key in tensors]
        sizes = {key: (not describes_padding(key), one.numel()) for key, one in tensors.items()}
        main = named[0] if named else max(sizes, key=sizes.__getitem__)
        shapes = {
            key: {tuple(one.tensors[key].shape[1:]) for one in batches if key in one.tensors}
            for key in tensors
        }
        shape, number_type = tuple(tensors[main].shape[1:]), _number_type(tensors[main])
        fixed = len(shapes[main]) == 1 and Padding.among(tensors, main, ()) is None
        if SOUND in batches[0].tensors:
            name = name or "signal"
        name = name or next(n for n in KINDS if KINDS[n](shape).recognises(number_type, fixed))
        if needed := (kind := KINDS[name](shape)).objection(number_type):
            raise InputError(
                f"The kind {name} needs {needed}, not {number_type} values of {shape}."
            )
        cost = max(1, *map(math.prod, shapes[main])) * kind.value_cost
        batch_size = batch_size or min(kind.largest_batch, max(8, _BATCH_VALUES // cost))
        ranks = {key: tensor.ndim - 1 for key, tensor in tensors.items()}
        form = cls(name, main, shape, number_type, ranks, time_first, batch_size)
        widths = {key: tensors[key][0].numel() for key in form.others if len(shapes[key]) == 1}
        sides = {
            key: width
            for key, width in widths.items()
            if ranks[key] <= 1 and width <= _WIDEST_SIDE and not key.endswith(("ids", "tokens"))
        }
        return replace(form, sides=sides)

    @cached_property
    def others(self) -> list[str]:
        """The inputs beside the main one that have content of their own."""
        return [key for key in self.ranks if key != self.main and not describes_padding(key)]

    @cached_property
    def kind(self) -> Kind:
        return KINDS[self.kind_name](self.shape)

    def corruptions(self, chosen: Iterable[str]) -> list[str]:
        """The chosen names, once they are known to be corruptions of this kind."""
        for name in chosen:
            if name not in (known := self.kind.named_corruptions()):
                raise unknown(f"{self.kind_name} corruption", name, known)
        return list(chosen)

    def size_of(self, batch: Batch) -> int:
        """Examples in one pass. Of those that dwarf the reference's first, fewer fit in memory."""
        room = 4 * max(
            self.batch_size * math.prod(self.shape), _BATCH_VALUES // self.kind.value_cost
        )
        return max(1, min(self.batch_size, room // batch.tensors[self.main][0].numel()))

    def summarize(self, inputs: Tensors) -> torch.Tensor:
        """The main input's summaries without its padding, then the `sides` and the empty cells."""
        main = inputs[self.main].float()
        if self.padding and self.padding.key in inputs and not self.kind.has_tokens:
            parts = self.padding.trimmed(Batch(inputs, torch.arange(len(main))))
            found = [
                Batch({"": self.kind.summarize(one.tensors[self.main].float(), None)}, one.rows)
                for one in parts
            ]
            summaries = join(found).in_order().tensors[""]
        else:
            summaries = self.kind.summarize(main, mask_of(inputs))
        keys = [*self.sides] + [EMPTY] * (self.fills is not None)
        rows = [inputs[key].reshape(len(main), -1).to(summaries) for key in keys]
        return torch.cat([summaries, *rows], 1) if rows else summaries

    def cells(self, inputs: Tensors) -> torch.Tensor:
        """A table's cells, with those of the `sides`."""
        return cells_in(self.summarize(inputs), self.nullable)

    @cached_property
    def main_width(self) -> int:
        """How many of the summaries are the main input's."""
        return self.kind.summarize(torch.zeros(1, *self.shape), None).shape[1]

    @property
    def nullable(self) -> int:
        """How many of the summaries say that a cell was empty."""
        return 0 if self.fills is None else self.main_width

    @property
    def width(self) -> int:
        """The number of all summaries."""
        return self.main_width + sum(self.sides.values()) + self.nullable

    def preview(self, example: Batch, tokenizer: Any) -> Any:
        """One example as text, or as an 8-bit image of shape (H, W, C)."""
        if example.texts:
            return example.texts[0][:_LONGEST_PREVIEW]
        if self.padding:
            example = next(self.padding.trimmed(example.first_pieces))
        tensors = {key: tensor.cpu() for key, tensor in example.tensors.items()}
        shown = self.kind.preview(tensors[self.main], mask_of(tensors), tokenizer)
        return shown[:_LONGEST_PREVIEW] if isinstance(shown, str) else shown

    def marked(self, inputs: Tensors) -> Tensors:
        """With the marks of padding and of empty cells that ride along."""
        main = inputs[self.main]
        if self.fills is not None and main.shape[1:] == self.shape:
            filled = main.where(~main.isnan(), self.fills.to(main).view(self.shape))
            inputs = inputs | {self.main: filled, EMPTY: main.isnan()}
        if self.padding and self.padding.key in inputs.keys() - {MASK, REAL}:
            inputs = inputs | {REAL: self.padding.real(inputs)}
        return inputs

    def prepare(self, batch: Batch) -> Iterator[Batch]:
        """Check a batch, and take off any padding that would reach the model's activations."""
        padding, tensors = self.padding, batch.tensors
        extra = {padding.key} - self.ranks.keys() if padding else set()
        self._check_form(batch, tensors.keys() - ASIDES - extra)
        batch = replace(batch, tensors=self.marked(tensors))
        parts: Iterable[Batch] = [batch]
        if padding and padding.key in tensors and not batch.in_pieces:
            real = padding.real(tensors)
            # Padding on the left moves the positions of all that follows it.
            if not (real if padding.felt or extra else real[:, 0]).all():
                parts = padding.trimmed(batch)
        for part in parts:
            for tensor in (one for key, one in part.tensors.items() if key not in ASIDES):
                if (index := first_not_finite(tensor)) is not None:
                    raise RowError(part.rows[index], "holds NaN or infinity.")
            yield replace(part, tensors={k: x for k, x in part.tensors.items() if k not in extra})

    def _check_form(self, batch: Batch, keys: set[str]) -> None:
        row = batch.rows[0]
        if keys != self.ranks.keys():
            given, usual = (
                [key or "one unnamed tensor" for key in sorted(one)] for one in (keys, self.ranks)
            )
            raise RowError(row, f"has the inputs {given}, but the reference has {usual}.")
        main = batch.tensors[self.main]
        shape = tuple(main.shape[1:])
        if len(shape) != len(self.shape) or 0 in shape or not self.kind.fits(shape):
            cause = f"has the shape {shape}, but the reference's examples have {self.shape}."
            raise RowError(row, cause)
        if math.prod(shape) > _LARGEST_EXAMPLE:
            cause = (
                f"has the shape {shape}, which is over the limit of {_LARGEST_EXAMPLE:,} values."
            )
            raise RowError(row, cause)
        if _number_type(main) != self.number_type:
            raise RowError(
                row,
                f"holds {_number_type(main)} values, but the reference holds "
                f"{self.number_type} values. Prepare both in the same way.",
            )
        for key, width in self.sides.items():
            if (own := batch.tensors[key][0].numel()) != width:
                raise RowError(row, f"has {own} values in {key}, but the reference has {width}.")


def cells_in(summaries: torch.Tensor, nullable: int) -> torch.Tensor:
    """A table's cells, from its summaries. Those that were empty are NaN again."""
    cells, empty = summaries.tensor_split([summaries.shape[1] - nullable], 1)
    return cells.masked_fill(functional.pad(empty, (0, cells.shape[1] - nullable)) > 0, math.nan)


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
