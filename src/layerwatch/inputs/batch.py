"""Examples in batches, whatever held them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

PLAIN = ""  # The key of a model's one unnamed input.
MASK = "attention_mask"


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
    def first_pieces(self) -> "Batch":
        return self.take(slice(1)) if self.in_pieces else self

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(tensor.shape[1:]) for tensor in self.tensors.values())

    def take(self, index: torch.Tensor | slice) -> "Batch":
        tensors = {key: tensor[index] for key, tensor in self.tensors.items()}
        texts = self.texts and [self.texts[at] for at in torch.arange(len(self))[index].tolist()]
        return replace(self, tensors=tensors, rows=self.rows[index], texts=texts)

    def in_order(self) -> "Batch":
        return self.take(self.rows.argsort())

    def split(self, size: int) -> Iterator["Batch"]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))


def join(batches: Sequence[Batch]) -> Batch:
    """Concatenate batches of one shape."""
    first = batches[0]
    tensors = {key: torch.cat([batch.tensors[key] for batch in batches]) for key in first.tensors}
    rows = torch.cat([batch.rows for batch in batches])
    texts = [text for batch in batches for text in batch.texts or ()]
    return replace(
        first, tensors=tensors, rows=rows, texts=texts if len(texts) == len(rows) else None
    )


def rebatch(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Regroup into batches of `size` and of one shape, holding back at most 32 batches' worth."""
    waiting: dict[object, list[Batch]] = defaultdict(list)
    counts: dict[object, int] = defaultdict(int)
    for batch in batches:
        if batch.in_pieces:
            yield batch
            continue
        shapes = batch.shapes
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
