"""Tell an example's own positions from the padding that its batch gave it."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import torch
from torch.nn import functional

from layerwatch.inputs.batch import MASK, PACKED, REAL, Batch, Tensors

# Inputs that have one entry for each token, and say nothing of their own.
PER_TOKEN = "token_type_ids", "position_ids", "special_tokens_mask"

_PIXEL_MASK = "pixel_mask"
_MARKS = {
    "real": re.compile(r"attention_mask|pixel_mask|mask"),
    "padding": re.compile(r"(.*_)?pad(ding)?_mask"),
    "lengths": re.compile(rf"(.*_)?(lens?|lengths?)|{re.escape(PACKED)}"),
}


def describes_padding(key: str) -> bool:
    return key in PER_TOKEN or key.endswith("mask") or bool(_MARKS["lengths"].fullmatch(key))


@dataclass(frozen=True)
class Padding:
    """The input `key` describes the padding along some `axes` of the `main` input.

    It `marks` the `real` positions, or the `padding`, or gives `lengths`. Padding is `felt` if it
    changes the model's answers. The positions of the `following` layers follow the input's, or
    those of the images that the layer `source` has resized and padded.
    """

    main: str
    key: str
    axes: tuple[int, ...]
    marks: str = "real"
    felt: bool = False
    following: list[str] = field(default_factory=list)
    source: str | None = None

    @classmethod
    def among(cls, tensors: Tensors, main: str, optional: Iterable[str]) -> Padding | None:
        """By its name and its shape. An `optional` mask may come only later, with the traffic."""
        values, rank = tensors[main], tensors[main].ndim
        for key in (*tensors, *(name for name in optional if name in (MASK, _PIXEL_MASK))):
            marks = next((name for name in _MARKS if _MARKS[name].fullmatch(key)), None)
            if marks is None or key == main:
                continue
            choices = [(rank - 2, rank - 1)] if key == _PIXEL_MASK else [(1,), (rank - 1,)]
            for axes in (one for one in choices if 0 < one[0] < rank):
                found = cls(main, key, axes, marks)
                if key not in tensors or found._describes(values, tensors[key]):
                    return found
        return None

    def _describes(self, values: torch.Tensor, given: torch.Tensor) -> bool:
        if self.marks != "lengths":
            is_mask = given.shape[1:] == self._sizes(values) and (given == given.bool()).all()
            return bool(is_mask)
        if given.ndim != 1 or given.is_floating_point() or given.max() > self._sizes(values)[0]:
            return False
        real = self.real({self.main: values, self.key: given})
        return len(values.movedim(self.axes[0], 1)[~real].unique()) <= 1

    def _sizes(self, values: torch.Tensor) -> tuple[int, ...]:
        return tuple(values.shape[axis] for axis in self.axes)

    def real(self, tensors: Tensors) -> torch.Tensor:
        """Marks the examples' own positions."""
        values, given = tensors[self.main], tensors.get(self.key)
        sizes = self._sizes(values)
        if given is None:
            return torch.ones(len(values), *sizes, dtype=torch.bool, device=values.device)
        given = given.to(values.device)
        if self.marks == "lengths":
            return torch.arange(sizes[0], device=values.device) < given[:, None]
        return given == 0 if self.marks == "padding" else given != 0

    def trimmed(self, batch: Batch) -> Iterator[Batch]:
        """The examples without their padding, in batches of one shape."""
        real, bounds = self.real(batch.tensors), []
        for axis in range(1, real.ndim):
            line = real.movedim(axis, 1).reshape(len(real), real.shape[axis], -1).any(2).byte()
            bounds += [line.argmax(1), line.shape[1] - line.flip(1).argmax(1)]
        boxes, members = torch.stack(bounds, 1).cpu().unique(dim=0, return_inverse=True)
        for index, box in enumerate(boxes):
            some = batch.take(members == index)
            cropped = self._resized(some.tensors, box.view(-1, 2).tolist())
            yield Batch(cropped, some.rows, some.corruption, some.texts)

    def widened(self, tensors: Tensors) -> Tensors:
        """With as much padding again as the examples are long."""
        return self._resized(tensors, [[0, 2 * size] for size in self._sizes(tensors[self.main])])

    def _resized(self, tensors: Tensors, box: list[list[int]]) -> Tensors:
        resized = dict(tensors)
        masks = [REAL, *PER_TOKEN] + [self.key] * (self.marks != "lengths")
        for key in tensors.keys() & {self.main, *masks}:
            axes = self.axes if key == self.main else range(1, 1 + len(box))
            filler = key == self.key and self.marks == "padding"
            for axis, (start, stop) in zip(axes, box, strict=True):
                lines = resized[key].movedim(axis, -1)
                lines = functional.pad(lines, (-start, stop - lines.shape[-1]), value=filler)
                resized[key] = lines.movedim(-1, axis).contiguous()
        return resized


def at_positions(real: torch.Tensor, positions: tuple[int, ...]) -> torch.Tensor | None:
    """The input's mask, flat, for a layer whose `positions` are coarser or have been flattened."""
    sizes, leading = real.shape[1:], 0
    if len(sizes) == 2 and len(positions) == 1:
        # Tokens are the cells of a grid of some stride, perhaps after a class token.
        grids = (
            ((rounded(sizes[0] / stride), rounded(sizes[1] / stride)), extra)
            for extra in (0, 1)
            for stride in range(64, 0, -1)
            for rounded in (math.ceil, math.floor)
        )
        fitting = (one for one in grids if math.prod(one[0]) + one[1] == positions[0])
        positions, leading = next(fitting, ((), 0))
    if len(positions) != len(sizes) or 0 in positions:
        return None
    coarse = functional.interpolate(real[:, None].float(), positions).flatten(1)
    return functional.pad(coarse, (leading, 0), value=1)
