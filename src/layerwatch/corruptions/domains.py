"""Carry inputs to the scale that corruptions work in, and back to what the model could meet."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch

from layerwatch.activations.batch import MASK, Batch
from layerwatch.activations.form import InputForm
from layerwatch.corruptions.draws import Draws

_GRID_SAMPLE = 100_000


class Domain(Protocol):
    """Learnt from clean batches; gives the corrupted main input of another."""

    def __init__(self, form: InputForm, clean: Sequence[Batch]) -> None: ...

    def apply(self, corruption: Callable[..., Any], batch: Batch, draws: Draws) -> torch.Tensor: ...


class ImageDomain:
    """Undoes any normalisation by channel, and keeps 8-bit images on their grid of levels."""

    def __init__(self, form: InputForm, clean: Sequence[Batch]) -> None:
        self._form = form
        images = [form.as_images(batch.tensors[form.main]) for batch in clean]
        low = torch.stack([part.amin((0, 2, 3)) for part in images]).amin(0).float()
        high = torch.stack([part.amax((0, 2, 3)) for part in images]).amax(0).float()
        self._low = low.view(-1, 1, 1)
        self._span = (high - low).where(high > low, 1).view(-1, 1, 1)
        first = images[0][: 1 + _GRID_SAMPLE // images[0][0, 0].numel()]
        unit = ((first.float() - self._low) / self._span).transpose(0, 1).flatten(1)
        gaps = unit.sort(1).values.diff(dim=1)
        levels = (1 / gaps.where(gaps > 0, 1).amin(1)).round()
        self._levels = levels.where(levels <= 512, 2**16).clamp_min(16).view(-1, 1, 1)

    def apply(self, corruption: Callable[..., Any], batch: Batch, draws: Draws) -> torch.Tensor:
        images = self._form.as_images(batch.tensors[self._form.main]).float()
        unit = corruption((images - self._low) / self._span, draws).clamp(0, 1)
        unit = (unit * self._levels).round() / self._levels
        return self._form.from_images(unit * self._span + self._low)


class NumberDomain:
    """Standardises a table by column, and a signal as a whole. Codes and counts stay valid."""

    def __init__(self, form: InputForm, clean: Sequence[Batch]) -> None:
        self._main = form.main
        columns = clean[0].tensors[form.main][0].numel() if form.kind == "table" else 1
        values = torch.cat([b.tensors[form.main].float().reshape(-1, columns) for b in clean])
        deviation, self._mean = torch.std_mean(values, 0, correction=0)
        self._deviation = deviation.where(deviation > 0, 1)
        self._whole = (values == values.round()).all(0)
        self._low, self._high = values.aminmax(dim=0)

    def apply(self, corruption: Callable[..., Any], batch: Batch, draws: Draws) -> torch.Tensor:
        main = batch.tensors[self._main]
        standard = main.float().reshape(len(main), *main.shape[1:] or [1]) - self._mean
        values = corruption(standard / self._deviation, draws) * self._deviation + self._mean
        codes = values.round().clamp(self._low, self._high)
        return torch.where(self._whole, codes, values).reshape(main.shape)


class TokenDomain:
    """Leaves padding and a sentence's markers alone, and never invents an id out of range."""

    def __init__(self, form: InputForm, clean: Sequence[Batch]) -> None:
        self._main = form.main

    def apply(self, corruption: Callable[..., Any], batch: Batch, draws: Draws) -> torch.Tensor:
        main = batch.tensors[self._main]
        ids = main.reshape(len(main), -1).long()
        mask = batch.tensors.get(MASK)
        if mask is not None and mask.shape == ids.shape:
            real = mask != 0
            place = real.cumsum(1)
            free = real & (place > 1) & (place < place[:, -1:])
            return torch.as_tensor(corruption(ids, free, draws)).reshape(main.shape)
        # Without a mask, each column may be a category with a vocabulary of its own.
        changed = corruption(ids, torch.ones_like(ids, dtype=torch.bool), draws)
        known = (changed >= ids.amin(0)) & (changed <= ids.amax(0))
        return torch.where(known, changed, ids).reshape(main.shape)
