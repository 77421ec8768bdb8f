"""Values of each example that a person can read: its cells, its brightness, its length."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.sensors import INPUT, Sensors, runs_of
from layerwatch.inputs.batch import MEASURED, PICTURE, ROW, SOUND, Batch, Tensors, mask_of
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.image import Image
from layerwatch.inputs.layout import CATEGORY, SHARE, Column, Layout
from layerwatch.inputs.signal import SOUND_PROPERTIES
from layerwatch.inputs.vocabularies import source_text
from layerwatch.inputs.words import WRITING, writing_of

CELLS, PROPERTIES, SIZE, TEXT, ANSWER = "(cells)", "(properties)", "(size)", "(text)", "(answer)"
TOKENS = "(tokens)"  # The start of a text that came as token ids, filled up with -1.

# The groups of measures, each with those that say the same better if they were taken too.
GROUPS: dict[str, tuple[str, ...]] = {
    ROW: (),
    CELLS: (ROW,),
    TEXT: (),
    SOUND: (),
    PROPERTIES: (SOUND, TEXT, ROW),
    PICTURE: (),
    SIZE: (PICTURE,),
    ANSWER: (),
}

_KEPT_TOKENS = 256


def take_measures(form: InputForm, sensors: Sensors, batch: Batch, values: torch.Tensor) -> Tensors:
    """By group, from a batch of inputs and their sensors' values."""
    first = batch.first_pieces.tensors
    found, main = {key: first[key] for key in MEASURED if key in first}, first[form.main]
    if form.kind.has_columns:
        found[CELLS] = form.cells(first)
    elif (run := runs_of(sensors.sources).get(INPUT)) is not None:
        found[PROPERTIES] = torch.stack([*form.kind.properties(values[:, run]).values()], 1)
    if isinstance(form.kind, Image) and not form.padding:
        found[SIZE] = torch.tensor(form.kind.sides(main)).expand(len(batch), 2)
    if batch.texts:
        found[TEXT] = torch.tensor([writing_of(text) for text in batch.texts])
    elif form.kind.has_tokens and main.ndim == 2:
        mask = mask_of(first)
        ids = main if mask is None else main.masked_fill(mask == 0, -1)
        ids = ids.gather(1, (ids < 0).byte().argsort(dim=1, stable=True))
        found[TOKENS] = functional.pad(ids, (0, _KEPT_TOKENS - ids.shape[1]), value=-1)
    if isinstance(sensors, ChannelSummaries) and sensors.classes:
        answers = sensors.answers(values)
        found[ANSWER] = torch.stack([answers.classes[:, 0], 100 * answers.chances[:, 0]], 1)
    return {key: tensor.float().cpu() for key, tensor in found.items()}


def name_measures(
    form: InputForm,
    layout: Layout | None,
    classes: Sequence[str] | None,
    pixels: torch.Tensor | None,
) -> dict[str, list[Column]]:
    """The measures of every group that such inputs could have, given an image's `pixels`."""
    labels = {str(at): name for at, name in enumerate(classes or ())}
    logged = layout and {*layout.predictions} & {one.name for one in layout.columns}
    names = {
        SOUND: SOUND_PROPERTIES,
        PICTURE: ("width (pixels)", "height (pixels)"),
        SIZE: ("width (pixels)", "height (pixels)"),
    }
    return {key: [*map(Column, listed)] for key, listed in names.items()} | {
        PROPERTIES: _properties(form, pixels),
        ROW: layout.scalars if layout else [],
        CELLS: _cells(form, layout) if form.kind.has_columns else [],
        TEXT: WRITING,
        ANSWER: []
        if logged
        else [Column("answer", CATEGORY, labels=labels), Column("confidence (%)")],
    }


def _properties(form: InputForm, pixels: torch.Tensor | None) -> list[Column]:
    """An image's levels are shown from black to white, however the model's input was normalised."""
    names = form.kind.properties(torch.zeros(1, form.main_width))
    if pixels is None:
        return [*map(Column, names)]
    black, span = pixels.flatten(1)[:, :3]
    grey = black + span / 2
    zeros = {"brightness": float(black.mean()), "warmth": float(grey[0] - grey[-1])}
    return [
        Column(name)
        if name == "sharpness"
        else Column(name, SHARE, centre=zeros.get(name, 0.0), scale=float(span.mean()))
        for name in names
    ]


def _cells(form: InputForm, layout: Layout | None) -> list[Column]:
    if layout and layout.is_input and len(layout.scalars) == form.main_width:
        return layout.scalars
    return _inputs({form.main: math.prod(form.shape)} | form.sides)


def _inputs(widths: dict[str, int]) -> list[Column]:
    return [
        Column(key if key and width == 1 else f"{key}[{at}]" if key else f"column {at}")
        for key, width in widths.items()
        for at in range(width)
    ]


def texts_of(measured: Batch, tokenizer: Any) -> list[str]:
    """As they were given, or else decoded from their tokens."""
    if measured.texts or TOKENS not in measured.tensors or not hasattr(tokenizer, "decode"):
        return measured.texts or []
    kept = (ids[ids >= 0].long() for ids in measured.tensors[TOKENS])
    return [source_text(tokenizer, ids) for ids in kept if len(ids)]
