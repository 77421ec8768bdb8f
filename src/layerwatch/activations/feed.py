"""Stream a reference or a window as checked batches."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from layerwatch.activations.batch import Batch, rebatch
from layerwatch.activations.form import InputForm
from layerwatch.activations.network import ModelError, Network
from layerwatch.activations.sources import Item, read_items, to_batches
from layerwatch.activations.survey import Survey, survey
from layerwatch.errors import InputError
from layerwatch.files.archive import storable

_PROBED_EXAMPLES = 16
_FEW_EXAMPLES = 200


@storable
@dataclass(frozen=True)
class OpenReference:
    """What the first examples showed, and all examples: a list, or a stream that runs once."""

    form: InputForm
    survey: Survey
    batches: Iterable[Batch]


def open_reference(network: Network, data: Any, batch_size: int | None = None) -> OpenReference:
    """Learn how the model takes `data`: examples first, or time first."""
    items = read_items(data, network.encoder)
    head = list(itertools.islice(items, _PROBED_EXAMPLES))
    findings, failures = [], []
    for time_first in (False, True):
        try:
            findings.append(_probe(network, head, time_first, batch_size))
        except ModelError as error:
            failures.append(error)
            continue
        if any(tap.layer == network.output_name for tap in findings[-1][1].taps):
            del findings[:-1]
            break
    if not findings or (failures and findings[0][0].time_first and not findings[0][1].taps):
        raise failures[0]
    form, found = findings[0]
    if not found.taps:
        raise InputError("No layer of the model gives an output that belongs to one example alone.")
    if form.time_first and len(head) == 1:
        _refuse_swapped_axes(head[0], form)
    return OpenReference(form, found, _checked(itertools.chain(head, items), form))


def feed(network: Network, form: InputForm, data: Any) -> Iterator[Batch]:
    """Stream data that must be like the reference."""
    return _checked(read_items(data, network.encoder), form)


def _checked(items: Iterable[Item], form: InputForm) -> Iterator[Batch]:
    return rebatch(map(form.check, to_batches(items, form.time_first, form.ranks)), form.batch_size)


def _probe(
    network: Network, head: Sequence[Item], time_first: bool, batch_size: int | None
) -> tuple[InputForm, Survey]:
    first: list[Batch] = []
    for batch in to_batches(head, time_first):
        if (room := _PROBED_EXAMPLES - sum(map(len, first))) <= 0:
            break
        first.append(batch.take(slice(min(room, len(batch)))))
    if not first:
        raise InputError("The reference is empty.")
    form = InputForm.of(first, time_first, batch_size)
    probe = max(rebatch(map(form.check, first), _PROBED_EXAMPLES), key=len)
    return form, survey(network, probe, time_first)


def _refuse_swapped_axes(item: Item, form: InputForm) -> None:
    shape = tuple(item.arrays[form.main].shape)
    if item.stacking == "as_model_takes" and shape[1] < min(shape[0], _FEW_EXAMPLES):
        raise InputError(
            f"The model is time-first, so the reference of shape {shape} would be only "
            f"{shape[1]} examples. Swap its first two axes, or pass a list of sequences."
        )
