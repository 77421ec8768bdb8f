"""Read a reference in one pass, and split it for fitting and for calibration."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from layerwatch.activations.classes import numberings
from layerwatch.activations.feed import OpenReference
from layerwatch.activations.network import Network
from layerwatch.activations.outputs import require_classes
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import CLASSES, Sensors, read, require_finite, runs_of
from layerwatch.activations.shards import fan_out
from layerwatch.activations.token_outputs import TokenOutputs
from layerwatch.detectors.accuracy.label_check import fitting_labels
from layerwatch.detectors.copies import copy_groups, worth_recognising
from layerwatch.detectors.groups import for_fitting, group_codes, require_one_each
from layerwatch.detectors.method import Readings
from layerwatch.detectors.repeats import RepeatRates, both_prints
from layerwatch.detectors.splitting import Split, first_copies, reference_run_length
from layerwatch.errors import InputError
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.batch import Batch, join, rebatch
from layerwatch.inputs.form import InputForm
from layerwatch.progress import progress

MOST_FIT, _MOST_CALIBRATION = 5000, 15_000

_SMALLEST_REFERENCE, _FEWEST_GROUPS = 20, 5
_MOST_KEPT_VALUES = 2**26
_STRETCH = 2000
_TEXTS_FOR_TOKEN_TABLES = 2000


@dataclass(frozen=True)
class Reference:
    """The arguments of `Detector.fit`, and how files became the examples."""

    examples: Any
    labels: Any = None
    anomalies: Any = None
    groups: Any = None
    preparation: Preparation | None = None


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
    softmax, ways = runs_of(sensors.sources).get(CLASSES), []
    if reference.labels is not None and opened.survey.meaning != "other":
        require_classes(opened.survey.meaning, "Estimating accuracy from labels")
    if reference.labels is not None and softmax:
        ways = numberings(reference.labels, softmax.stop - softmax.start, network.model)
    sensors, batches = _with_token_tables(network, opened, sensors, groups, seed)
    sample = _Sample(form, groups, seed)
    batches, again = itertools.tee(batches)
    measured = fan_out(partial(_measure, sensors, network, form, known), again, network)
    for batch, sensed in progress(zip(batches, measured, strict=True), "Reading batches"):
        sample.add(batch, sensed)
    _require_enough(reference.labels, groups, size := sum(map(len, sample.prints)))
    split, clean, originals, repeats = sample.split(softmax)
    values, chosen = clean.tensors["values"], split.for_fitting(clean.rows)
    rows = {"fit": clean.rows[chosen], "calibration": clean.rows[~chosen]}
    seen = worth_recognising(clean.tensors["whole"][chosen], clean.tensors["whole"][~chosen])
    classes = fitting_labels(ways, clean.rows, values[:, softmax]) if ways else None
    parts = rows, split.groups, seen, split.run_length, repeats, classes, reference.preparation
    return Readings(form, sensors, values[chosen], values[~chosen], {}, *parts), originals, size


class _Sample:
    """Only the whole reference shows whether it has copies or runs, so this serves any split."""

    def __init__(self, form: InputForm, groups: torch.Tensor | None, seed: int) -> None:
        self._form, self._groups, self._seed = form, groups, seed
        room = max(8, _MOST_KEPT_VALUES // math.prod(form.shape))
        sizes = MOST_FIT, _MOST_CALIBRATION, min(room, MOST_FIT), min(room // 2, 2 * MOST_FIT)
        self._fit, self._calibration, self._inputs, self._spare = (
            Reservoir(n, seed) for n in sizes
        )
        self._stretches = Reservoir(MOST_FIT + _MOST_CALIBRATION, seed, _STRETCH)
        self.prints: list[Batch] = []

    def add(self, batch: Batch, sensed: Batch) -> None:
        chosen, whole = for_fitting(batch.rows, self._groups, self._seed), batch.first_pieces
        self._fit.add(sensed.take(chosen))
        self._calibration.add(sensed.take(~chosen))
        self._stretches.add(sensed)
        self._inputs.add(whole.take(chosen))
        self._spare.add(whole.take(~chosen & (self._groups is None)))
        self.prints.append(
            Batch({key: sensed.tensors[key] for key in ("whole", "prints")}, batch.rows)
        )

    def split(self, softmax: slice | None) -> tuple[Split, Batch, list[Batch], RepeatRates]:
        """The split, the sensors of both parts, inputs to corrupt, and the rates of repeats."""
        whole, prints = join(self.prints).in_order().tensors.values()
        originals, groups = self._inputs.sample(), self._groups
        copies = copy_groups(whole, self._form, originals)
        repeats = RepeatRates.of(prints if copies is None else prints[first_copies(whole)])
        real = ~repeats(prints)[1]  # Probes are no examples of the traffic.
        distinct = real if copies is None else real & first_copies(whole)
        clean = _among(self._stretches.sample(), distinct)
        length = reference_run_length(clean.tensors["values"], softmax)
        if length == 1:
            clean = _among([*self._fit.sample(), *self._calibration.sample()], real)
            groups = copies if groups is None else groups
        split = Split(len(prints), self._seed, groups, length)
        if groups is not self._groups or (groups is None and length > 1) or not real.all():
            kept = (
                one.take(split.for_fitting(one.rows) & real[one.rows])
                for one in originals + self._spare.sample()
            )
            originals = [one.in_order() for one in rebatch(filter(len, kept), len(prints))]
        return split, clean, originals, repeats


def _among(batches: list[Batch], wanted: torch.Tensor) -> Batch:
    joined = join(batches)
    order = joined.rows.argsort()
    return joined.take(order[wanted[joined.rows[order]]])


def _measure(
    sensors: Sensors, network: Network, form: InputForm, known: torch.Tensor | None, batch: Batch
) -> Batch:
    values = read(sensors, network, form, batch) if known is None else known[batch.rows]
    require_finite(sensors, values, batch.rows)
    return Batch({"values": values} | both_prints(form, batch), batch.rows)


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
