"""Examples in batches, whatever held them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

PLAIN = ""  # The key of a model's one unnamed input.
MASK = "attention_mask"
PACKED = "(packed)"  # The lengths of sequences that the model takes packed.

# These ride along with the inputs, and the model does not get them: which positions are no padding,
# which cells were empty, and what was measured on the picture, the sound or the row of a table.
REAL, EMPTY, PICTURE, SOUND, ROW = "(real)", "(empty)", "(picture)", "(sound)", "(row)"
MEASURED = PICTURE, SOUND, ROW
ASIDES = frozenset({REAL, EMPTY, *MEASURED})

Tensors = dict[str, torch.Tensor]


def mask_of(tensors: Tensors) -> torch.Tensor | None:
    """Marks the positions that are no padding."""
    return tensors.get(REAL, tensors.get(MASK))


def place_key(place: int) -> str:
    """The key of an input that has a place in a tuple, and no name."""
    return f"({place})"


@dataclass(frozen=True)
class Batch:
    """Tensors with examples along axis 0, and each example's row in the user's data.

    A text too long for the model is a batch of its own: several pieces, and one row.
    `corruption` names what was done to the examples, if anything. `texts` are the strings
    that were tokenized.
    """

    tensors: dict[str, torch.Tensor]
    rows: torch.Tensor
    corruption: str | None = None
    texts: list[str] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def in_pieces(self) -> bool:
        return len(next(iter(self.tensors.values()))) != len(self.rows)

    @property
    def first_pieces(self) -> Batch:
        return self.take(slice(1)) if self.in_pieces else self

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(tensor.shape[1:]) for tensor in self.tensors.values())

    def take(self, index: torch.Tensor | slice) -> Batch:
        tensors = {key: tensor[index] for key, tensor in self.tensors.items()}
        texts = self.texts and [self.texts[at] for at in torch.arange(len(self))[index].tolist()]
        return replace(self, tensors=tensors, rows=self.rows[index], texts=texts)

    def in_order(self) -> Batch:
        return self.take(self.rows.argsort())

    def split(self, size: int) -> Iterator[Batch]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))


def join(batches: Sequence[Batch]) -> Batch:
    """Concatenate what all of these batches have, which must be of one shape."""
    first = batches[0]
    keys = [key for key in first.tensors if all(key in batch.tensors for batch in batches)]
    tensors = {key: torch.cat([batch.tensors[key] for batch in batches]) for key in keys}
    rows = torch.cat([batch.rows for batch in batches])
    texts = [text for batch in batches for text in batch.texts or ()]
    return replace(
        first, tensors=tensors, rows=rows, texts=texts if len(texts) == len(rows) else None
    )


def rebatch(batches: Iterable[Batch], sizes: int | Callable[[Batch], int]) -> Iterator[Batch]:
    """Regroup into batches of one shape and a given size, holding back at most 32 of them."""
    waiting: dict[object, list[Batch]] = defaultdict(list)
    counts: dict[object, int] = defaultdict(int)
    for batch in batches:
        if batch.in_pieces:
            yield batch
            continue
        shapes, size = batch.shapes, sizes if isinstance(sizes, int) else sizes(batch)
        waiting[shapes].append(batch)
        counts[shapes] += len(batch)
        if counts[shapes] >= size:
            joined = join(waiting.pop(shapes))
            left = counts.pop(shapes) % size
            yield from joined.take(slice(len(joined) - left)).split(size)
            if left:
                waiting[shapes], counts[shapes] = [joined.take(slice(-left, None))], left
        elif len(waiting) > 32:
            fullest = max(counts, key=counts.__getitem__)
            del counts[fullest]
            yield join(waiting.pop(fullest))
    yield from map(join, waiting.values())
