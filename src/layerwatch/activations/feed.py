"""Stream a reference or a window as checked batches."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from layerwatch.activations.network import ModelError, Network
from layerwatch.activations.outputs import Meaning, infer_meaning
from layerwatch.activations.resizing import find_padding
from layerwatch.activations.sources import Item, read_items, to_batches
from layerwatch.activations.survey import Survey, survey
from layerwatch.errors import InputError
from layerwatch.inputs.batch import Batch, rebatch
from layerwatch.inputs.form import InputForm

_PROBED_EXAMPLES = 16
_PROBED_VALUES = 2**23
_FEW_EXAMPLES = 200

FormOf = Callable[[Sequence[Batch], bool], InputForm]


@dataclass(frozen=True)
class OpenReference:
    """What the first examples showed, and all examples, as a stream that runs once."""

    form: InputForm
    survey: Survey
    batches: Iterable[Batch]


def open_reference(
    network: Network,
    data: Any,
    batch_size: int | None = None,
    meaning: Meaning | None = None,
    implied: tuple[str, int | None] | None = None,
    kind: str | None = None,
    fills: torch.Tensor | None = None,
) -> OpenReference:
    """Learn from the first examples how the model takes `data`, and what its output means."""
    items = read_items(data, network)
    head = _first_items(items)

    def form_of(first: Sequence[Batch], time_first: bool) -> InputForm:
        form = InputForm.of(first, time_first, batch_size, kind)
        if (own := network.family.own_kind(form.shape)) and kind is None:
            form = InputForm.of(first, time_first, batch_size, own)
        return replace(form, fills=fills if form.kind.has_columns else None)

    form, found, probe = _best_layout(network, head, form_of)
    if not found.taps:
        raise InputError("No layer of the model gives an output that belongs to one example alone.")
    if form.time_first and len(head) == 1:
        _refuse_swapped_axes(head[0], form)
    if meaning is None:
        with network.undisturbed(seed=0):
            inputs = network.place(probe.take(torch.arange(max(2, len(probe))) % len(probe)))
            meaning = infer_meaning(network, inputs, form.time_first, implied)
    found = replace(found, meaning=meaning)
    form = replace(form, padding=find_padding(network, form, found, probe))
    return OpenReference(form, found, _checked(itertools.chain(head, items), form))


def feed(network: Network, form: InputForm, data: Any) -> Iterator[Batch]:
    """Stream data that must be like the reference."""
    return _checked(read_items(data, network), form)


def _checked(items: Iterable[Item], form: InputForm) -> Iterator[Batch]:
    batches = to_batches(items, form.time_first, form.ranks)
    return rebatch(itertools.chain.from_iterable(map(form.prepare, batches)), form.size_of)


def _first_items(items: Iterator[Item]) -> list[Item]:
    head, values = [], 0
    for item in itertools.islice(items, _PROBED_EXAMPLES):
        head.append(item)
        values += sum(math.prod(array.shape) for array in item.arrays.values())
        if values > _PROBED_VALUES:
            break
    return head


def _best_layout(
    network: Network, head: list[Item], form_of: FormOf
) -> tuple[InputForm, Survey, Batch]:
    """The first way to feed the items in which the model gives one output for each example."""
    layouts = [(head, False), (head, True)]
    if len(head) > 1 and head[0].stacking == "as_model_takes":  # A generator may yield either.
        layouts.insert(1, ([replace(item, stacking="example") for item in head], False))
    outcomes: list[tuple[InputForm, Survey, Batch] | InputError] = []
    for items, time_first in layouts:
        try:
            form, found, probe = _probe(network, items, time_first, form_of)
        except InputError as error:
            outcomes.append(error)
            continue
        if network.family.body or any(tap.layer == network.output_name for tap in found.taps):
            return form, found, probe
        outcomes.append((form, found, probe))
    if isinstance(plain := outcomes[0], InputError):
        flat = [a.shape for a in head[0].arrays.values() if a.ndim == 1] if len(head) == 1 else []
        if isinstance(plain, ModelError) and flat and len(head[0].arrays) == 1:
            raise InputError(
                f"The data is a one-dimensional array of the shape {tuple(flat[0])}, whose single "
                "numbers the model does not take. Give each example a row, as with reshape(-1, 1)."
            ) from plain
        raise plain
    return plain


def _probe(
    network: Network,
    head: Sequence[Item],
    time_first: bool,
    form_of: FormOf,
) -> tuple[InputForm, Survey, Batch]:
    first: list[Batch] = []
    for batch in to_batches(head, time_first):
        if (room := _PROBED_EXAMPLES - sum(map(len, first))) <= 0:
            break
        first.append(batch.take(slice(min(room, len(batch)))))
    if not first:
        raise InputError("The reference is empty.")
    form = form_of(first, time_first)
    probe = max(rebatch((x for one in first for x in form.prepare(one)), _PROBED_EXAMPLES), key=len)
    return form, survey(network, probe, time_first), probe


def _refuse_swapped_axes(item: Item, form: InputForm) -> None:
    shape = tuple(item.arrays[form.main].shape)
    if item.stacking == "as_model_takes" and shape[1] < min(shape[0], _FEW_EXAMPLES):
        raise InputError(
            f"The model is time-first, so the reference of shape {shape} would be only "
            f"{shape[1]} examples. Swap its first two axes, or pass a list of sequences."
        )
