"""Read a reference in one pass, into the readings that methods are fitted on."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.classes import class_names
from layerwatch.activations.feed import OpenReference
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import CLASSES, Sensors, read, require_finite, runs_of
from layerwatch.activations.shards import fan_out
from layerwatch.activations.token_outputs import TokenOutputs
from layerwatch.detectors.accuracy.truth import read_truth
from layerwatch.detectors.changes.examples import ordinary_examples, thumbnail
from layerwatch.detectors.changes.measures import name_measures, take_measures, texts_of
from layerwatch.detectors.changes.profile import Profile
from layerwatch.detectors.copies import worth_recognising
from layerwatch.detectors.groups import for_fitting, group_codes, require_one_each
from layerwatch.detectors.method import Readings
from layerwatch.detectors.repeats import both_prints
from layerwatch.detectors.splitting import ReferenceSample
from layerwatch.errors import InputError
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.batch import Batch
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.image import Image
from layerwatch.inputs.layout import Layout
from layerwatch.progress import progress

_SMALLEST_REFERENCE, _FEWEST_GROUPS = 20, 5
_TEXTS_FOR_TOKEN_TABLES = 2000


@dataclass(frozen=True)
class Reference:
    """The arguments of `Detector.fit`, and how files or a table became the examples."""

    examples: Any
    labels: Any = None
    anomalies: Any = None
    groups: Any = None
    preparation: Preparation | None = None
    classes: Sequence[str] | None = None
    layout: Layout | None = None
    fills: torch.Tensor | None = None


def read_reference(
    network: Network,
    reference: Reference,
    opened: OpenReference,
    sensors: Sensors,
    seed: int,
    known: torch.Tensor | None,
) -> tuple[Readings[Sensors], list[Batch], int]:
    """The readings of a bounded sample, inputs of its fitting part, and the reference's size.

    `known` holds the sensors' values on all rows, if those have been read before.
    """
    form, groups = opened.form, group_codes(reference.groups)
    softmax, checked, names = runs_of(sensors.sources).get(CLASSES), None, None
    if isinstance(sensors, ChannelSummaries) and sensors.logits:
        names = class_names(
            network.model, reference.classes, sensors.classes or sensors.logits.channels
        )
        if reference.labels is not None:
            checked = read_truth(reference.labels, reference.classes, sensors, network.model)
    sensors, batches = _with_token_tables(network, opened, sensors, groups, seed)
    sample = ReferenceSample(form, groups, seed)
    batches, again = itertools.tee(batches)
    measured = fan_out(partial(_measure, sensors, network, form, known), again, network)
    for batch, sensed in progress(zip(batches, measured, strict=True), "Reading batches"):
        sample.add(batch, sensed)
    _require_enough(reference.labels, groups, sample.size)
    split, clean, originals, repeats = sample.split(softmax)
    values, chosen = clean.tensors["values"], split.for_fitting(clean.rows)
    rows = {"fit": clean.rows[chosen], "calibration": clean.rows[~chosen]}
    seen = worth_recognising(clean.tensors["whole"][chosen], clean.tensors["whole"][~chosen])
    truth = checked(clean.rows, values) if checked else None
    parts = rows, split.groups, seen, split.run_length, repeats, truth, reference.preparation, names
    readings = Readings(form, sensors, values[chosen], values[~chosen], {}, *parts)
    profile = _profile(network, readings, reference.layout, clean, chosen, originals)
    return replace(readings, profile=profile), originals, sample.size


def _profile(
    network: Network,
    readings: Readings[Any],
    layout: Layout | None,
    clean: Batch,
    chosen: torch.Tensor,
    originals: list[Batch],
) -> Profile:
    measured = Batch({key: x for key, x in clean.tensors.items() if key != "values"}, clean.rows)
    fit, calibration = measured.take(chosen), measured.take(~chosen)
    groups = None if readings.groups is None else readings.groups[calibration.rows]
    texts = [text for one in originals for text in one.texts or ()] or texts_of(
        fit, network.tokenizer
    )
    form, pixels = readings.form, None
    if isinstance(form.kind, Image):
        pixels = form.kind.black_and_span([one.tensors[form.main] for one in originals])
    measures = name_measures(form, layout, readings.class_names, pixels)
    profile = Profile.fit(measures, (fit, calibration), groups, readings.run_length, texts)
    profile = replace(profile, pixels=pixels)
    examples = ordinary_examples(originals, fit.rows, readings.fit)
    previews = [
        thumbnail(profile.preview(readings.form, one, network.tokenizer)) for one in examples
    ]
    return replace(profile, ordinary=previews, rows=[int(one.rows) for one in examples])


def _measure(
    sensors: Sensors, network: Network, form: InputForm, known: torch.Tensor | None, batch: Batch
) -> Batch:
    values = read(sensors, network, form, batch) if known is None else known[batch.rows]
    require_finite(sensors, values, batch.rows)
    measures = take_measures(form, sensors, batch, values)
    return Batch({"values": values} | both_prints(form, batch) | measures, batch.rows)


def _require_enough(labels: Any, groups: torch.Tensor | None, size: int) -> None:
    require_one_each("labels", labels, size)
    require_one_each("groups", groups, size)
    if size < _SMALLEST_REFERENCE:
        raise InputError(
            f"The reference has {size} examples, too few to calibrate: it needs at least "
            f"{_SMALLEST_REFERENCE}, and works best with thousands."
        )
    if groups is not None and (count := int(groups.max()) + 1) < _FEWEST_GROUPS:
        raise InputError(
            f"The reference has {count} groups, too few to calibrate: "
            f"it needs at least {_FEWEST_GROUPS}, and works best with hundreds."
        )


def _with_token_tables(
    network: Network,
    opened: OpenReference,
    sensors: Sensors,
    groups: torch.Tensor | None,
    seed: int,
) -> tuple[Sensors, Iterable[Batch]]:
    """Token p-values need clean tokens first: those of the fitting part's first texts."""
    if not isinstance(sensors, TokenOutputs) or sensors.log_p is not None:
        return sensors, opened.batches
    batches, head = iter(opened.batches), []
    for batch in batches:
        head.append(batch)
        if sum(map(len, head)) >= _TEXTS_FOR_TOKEN_TABLES:
            break
    parts = [one.first_pieces.take(for_fitting(one.rows, groups, seed)) for one in head]
    learnt = sensors.learn(network, opened.form, [part for part in parts if len(part)])
    return learnt, itertools.chain(head, batches)
