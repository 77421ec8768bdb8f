"""Stream a reference or a window as checked batches."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from layerwatch.activations.network import Network
from layerwatch.activations.outputs import Meaning, infer_meaning
from layerwatch.activations.sources import Item, read_items, to_batches
from layerwatch.activations.survey import Survey, survey
from layerwatch.errors import InputError
from layerwatch.inputs.batch import Batch, rebatch
from layerwatch.inputs.form import InputForm

_PROBED_EXAMPLES = 16
_PROBED_VALUES = 2**23
_FEW_EXAMPLES = 200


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
) -> OpenReference:
    """Learn from the first examples how the model takes `data`, and what its output means."""
    items = read_items(data, network.encoder)
    head = _first_items(items)
    form, found, probe = _best_layout(network, head, batch_size, kind)
    if not found.taps:
        raise InputError("No layer of the model gives an output that belongs to one example alone.")
    if form.time_first and len(head) == 1:
        _refuse_swapped_axes(head[0], form)
    if meaning is None:
        with network.undisturbed(seed=0):
            inputs = network.place(probe.take(torch.arange(max(2, len(probe))) % len(probe)))
            meaning = infer_meaning(network, inputs, form.time_first, implied)
    found = replace(found, meaning=meaning)
    return OpenReference(form, found, _checked(itertools.chain(head, items), form))


def feed(network: Network, form: InputForm, data: Any) -> Iterator[Batch]:
    """Stream data that must be like the reference."""
    return _checked(read_items(data, network.encoder), form)


def _checked(items: Iterable[Item], form: InputForm) -> Iterator[Batch]:
    return rebatch(map(form.check, to_batches(items, form.time_first, form.ranks)), form.batch_size)


def _first_items(items: Iterator[Item]) -> list[Item]:
    head, values = [], 0
    for item in itertools.islice(items, _PROBED_EXAMPLES):
        head.append(item)
        values += sum(math.prod(array.shape) for array in item.arrays.values())
        if values > _PROBED_VALUES:
            break
    return head


def _best_layout(
    network: Network, head: list[Item], batch_size: int | None, kind: str | None
) -> tuple[InputForm, Survey, Batch]:
    """The first way to feed the items in which the model gives one output for each example."""
    layouts = [(head, False), (head, True)]
    if len(head) > 1 and head[0].stacking == "as_model_takes":  # A generator may yield either.
        layouts.insert(1, ([replace(item, stacking="example") for item in head], False))
    outcomes: list[tuple[InputForm, Survey, Batch] | InputError] = []
    for items, time_first in layouts:
        try:
            form, found, probe = _probe(network, items, time_first, batch_size, kind)
        except InputError as error:
            outcomes.append(error)
            continue
        if any(tap.layer == network.output_name for tap in found.taps):
            return form, found, probe
        outcomes.append((form, found, probe))
    if isinstance(plain := outcomes[0], InputError):
        raise plain
    return plain


def _probe(
    network: Network,
    head: Sequence[Item],
    time_first: bool,
    batch_size: int | None,
    kind: str | None,
) -> tuple[InputForm, Survey, Batch]:
    first: list[Batch] = []
    for batch in to_batches(head, time_first):
        if (room := _PROBED_EXAMPLES - sum(map(len, first))) <= 0:
            break
        first.append(batch.take(slice(min(room, len(batch)))))
    if not first:
        raise InputError("The reference is empty.")
    form = InputForm.of(first, time_first, batch_size, kind)
    probe = max(rebatch(map(form.check, first), _PROBED_EXAMPLES), key=len)
    return form, survey(network, probe, time_first), probe


def _refuse_swapped_axes(item: Item, form: InputForm) -> None:
    shape = tuple(item.arrays[form.main].shape)
    if item.stacking == "as_model_takes" and shape[1] < min(shape[0], _FEW_EXAMPLES):
        raise InputError(
            f"The model is time-first, so the reference of shape {shape} would be only "
            f"{shape[1]} examples. Swap its first two axes, or pass a list of sequences."
        )
