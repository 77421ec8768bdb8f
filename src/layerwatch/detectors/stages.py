"""The stages of fitting. `Detector.fit` streams through them; the pipelines store each result."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial

import torch

from layerwatch.activations.batch import PLAIN, Batch, join
from layerwatch.activations.feed import OpenReference
from layerwatch.activations.form import InputForm
from layerwatch.activations.network import ModelError, Network
from layerwatch.activations.sampling import Reservoir, lottery
from layerwatch.activations.sensors import Sensors, read, require_finite
from layerwatch.activations.shards import fan_out
from layerwatch.activations.token_outputs import TokenOutputs
from layerwatch.corruptions.bank import corrupt_batches, rewrite_batches
from layerwatch.detectors.copies import refuse_copies
from layerwatch.detectors.groups import require_one_each
from layerwatch.detectors.method import ANOMALIES, Aggregator, Method, Readings
from layerwatch.detectors.seen import fingerprints, worth_recognising
from layerwatch.errors import InputError
from layerwatch.progress import progress

SMALLEST_REFERENCE = 20
_FEWEST_GROUPS = 5
_MOST_FIT, _MOST_CALIBRATION = 5000, 15_000
_MOST_KEPT_VALUES = 2**26
_TEXTS_FOR_TOKEN_TABLES = 2000


@dataclass(frozen=True)
class Split:
    """Of every five examples, or groups, two are for fitting and three for calibration."""

    seed: int
    groups: torch.Tensor | None = None

    def for_fitting(self, rows: torch.Tensor) -> torch.Tensor:
        # Too few groups are reported once the examples have been counted.
        units = rows if self.groups is None else self.groups[rows.clamp_max(len(self.groups) - 1)]
        turn = (5 * lottery(units // 5, self.seed + 1)).long()
        return (units + turn) % 5 < 2


def corrupt(
    network: Network,
    reference: OpenReference,
    methods: Sequence[Method],
    split: Split,
    anomalies: Iterable[Batch] | None = None,
    labels: Sized | None = None,
) -> OpenReference:
    """Follow the reference's batches with corrupted copies of its fitting part."""
    form = reference.form
    names = [name for method in methods for name in method.corruptions(form, anomalies is not None)]

    def batches() -> Iterator[Batch]:
        capacity = max(8, min(_MOST_FIT, _MOST_KEPT_VALUES // math.prod(form.shape)))
        originals, size = Reservoir(capacity, split.seed), 0
        prints = []
        for batch in reference.batches:
            size += len(batch)
            if split.groups is None:
                prints.append(torch.stack([batch.rows, fingerprints(batch)]))
            whole = batch.first_pieces
            originals.add(whole.take(split.for_fitting(whole.rows)))
            yield batch
        require_one_each("labels", labels, size)
        _require_enough(size, split)
        if split.groups is None:
            rows, by_batch = torch.cat(prints, 1)
            refuse_copies(by_batch[rows.argsort()], form, originals.sample())
        count = methods[0].examples_per_corruption(form, size)
        made = [name for name in dict.fromkeys(names) if name != ANOMALIES]
        if made:
            yield from corrupt_batches(originals.sample(), form, made, count, split.seed)
            yield from rewrite_batches(originals.sample(), form, made, count, split.seed, network)
        if anomalies is not None:
            yield from _own_anomalies(anomalies)

    return replace(reference, batches=batches())


def _own_anomalies(anomalies: Iterable[Batch]) -> Iterator[Batch]:
    batch = None
    for batch in anomalies:
        yield replace(batch, corruption=ANOMALIES)
    if batch is None:
        raise InputError("anomalies is empty. Pass some examples, or None.")


def _require_enough(size: int, split: Split) -> None:
    require_one_each("groups", split.groups, size)
    if size < SMALLEST_REFERENCE:
        raise InputError(
            f"The reference has {size} examples, too few to calibrate: it needs at least "
            f"{SMALLEST_REFERENCE}, and works best with thousands."
        )
    if split.groups is not None and (count := int(split.groups.max()) + 1) < _FEWEST_GROUPS:
        raise InputError(
            f"The reference has {count} groups, too few to calibrate: "
            f"it needs at least {_FEWEST_GROUPS}, and works best with hundreds."
        )


def extract_activations(
    network: Network,
    reference: OpenReference,
    sensors: Sensors,
    split: Split,
    known: torch.Tensor | None = None,
) -> Readings:
    """Read the sensors on each batch, keeping a bounded sample of each part.

    `known` holds their values on the clean rows, if those have been read before.
    """
    fit, calibration = Reservoir(_MOST_FIT, split.seed), Reservoir(_MOST_CALIBRATION, split.seed)
    anomalies = Reservoir(_MOST_FIT, split.seed)
    corrupted: dict[str, list[Batch]] = defaultdict(list)
    with network.undisturbed(split.seed):
        sensors, batches = _with_token_tables(network, reference, sensors, split)
        measure = partial(_measure, sensors, network, reference.form, known)
        for batch in progress(fan_out(measure, batches, network), "Reading batches"):
            if batch.corruption == ANOMALIES:
                anomalies.add(batch)
            elif batch.corruption is None:
                for_fitting = split.for_fitting(batch.rows)
                fit.add(batch.take(for_fitting))
                calibration.add(batch.take(~for_fitting))
            elif len(batch):
                corrupted[batch.corruption].append(batch)
    corrupted[ANOMALIES] = anomalies.sample()
    clean = {"fit": fit.in_order(), "calibration": calibration.in_order()}
    joined = {name: join(batches) for name, batches in corrupted.items() if batches}
    return Readings(
        reference.form,
        sensors,
        clean["fit"].tensors[PLAIN],
        clean["calibration"].tensors[PLAIN],
        {name: batch.tensors[PLAIN] for name, batch in joined.items()},
        None if split.groups is None else split.groups[clean["fit"].rows],
        None if split.groups is None else split.groups[clean["calibration"].rows],
        worth_recognising(*(part.tensors["prints"] for part in clean.values())),
        {name: batch.rows for name, batch in (clean | joined).items() if name != ANOMALIES},
    )


def _with_token_tables(
    network: Network, reference: OpenReference, sensors: Sensors, split: Split
) -> tuple[Sensors, Iterable[Batch]]:
    """Token p-values need clean tokens first: those of the fitting part's first texts."""
    if not isinstance(sensors, TokenOutputs) or sensors.log_p is not None:
        return sensors, reference.batches
    batches, head = iter(reference.batches), []
    for batch in batches:
        head.append(batch)
        if batch.corruption or sum(map(len, head)) >= _TEXTS_FOR_TOKEN_TABLES:
            break
    clean = [batch.first_pieces for batch in head if not batch.corruption]
    parts = [batch.take(split.for_fitting(batch.rows)) for batch in clean]
    learnt = sensors.learn(network, reference.form, [part for part in parts if len(part)])
    return learnt, itertools.chain(head, batches)


def _measure(
    sensors: Sensors, network: Network, form: InputForm, known: torch.Tensor | None, batch: Batch
) -> Batch:
    if batch.corruption in (None, ANOMALIES):
        if known is None or batch.corruption:
            values = read(sensors, network, form, batch)
        else:
            values = known[batch.rows]
        require_finite(sensors, values, batch.rows)
        return Batch({PLAIN: values, "prints": fingerprints(batch)}, batch.rows, batch.corruption)
    # A corruption may leave the model's domain, which is no fault of the user's data.
    try:
        values = read(sensors, network, form, batch)
    except ModelError:
        return Batch({}, batch.rows[:0], batch.corruption)
    return Batch({PLAIN: values}, batch.rows, batch.corruption).take(values.sum(1).isfinite())


def fit_aggregator(method: Method, readings: Readings, kept: torch.Tensor, seed: int) -> Aggregator:
    """Fit on the method's own corruptions, whatever else the readings hold."""
    names = method.corruptions(readings.form, ANOMALIES in readings.corrupted)
    own = {name: readings.corrupted[name] for name in names if name in readings.corrupted}
    return method.fit_aggregator(replace(readings, corrupted=own), kept, seed)
