"""Sample a reference, and split it so that what belongs together stays on one side."""

import math
from dataclasses import dataclass

import torch

from layerwatch.activations.sampling import Reservoir
from layerwatch.detectors.copies import copy_groups, first_copies
from layerwatch.detectors.groups import for_fitting
from layerwatch.detectors.repeats import RepeatRates
from layerwatch.inputs.batch import Batch, join, rebatch
from layerwatch.inputs.form import InputForm
from layerwatch.statistics.dependence import Axes, run_length

MOST_FIT, _MOST_CALIBRATION = 5000, 15_000

_KEPT_WHOLE, _STRETCH = 12_500, 2000
_MOST_KEPT_VALUES = 2**26
# A reference that is sorted, as by class or by source, has up to so many joints.
_JOINTS = 15
_RUNS_A_CYCLE, _MOST_CYCLES = 100, 4


@dataclass(frozen=True)
class Split:
    """Parts a reference by its groups, in long stretches of its sampled `rows`, or row by row."""

    rows: torch.Tensor
    seed: int
    groups: torch.Tensor | None
    run_length: float

    def for_fitting(self, rows: torch.Tensor) -> torch.Tensor:
        """Two fifths. A run that was on both sides would make calibration look too familiar."""
        if self.groups is not None or self.run_length == 1:
            return for_fitting(rows, self.groups, self.seed)
        cycles = min(_MOST_CYCLES, max(1, int(len(self.rows) / self.run_length / _RUNS_A_CYCLE)))
        places = torch.searchsorted(self.rows, rows).clamp_max(len(self.rows) - 1)
        return places * 5 * cycles // len(self.rows) % 5 < 2


class ReferenceSample:
    """Only the whole reference shows whether it has copies or runs, so this serves any split."""

    def __init__(self, form: InputForm, groups: torch.Tensor | None, seed: int) -> None:
        self._form, self._groups, self._seed, self.size = form, groups, seed, 0
        self._fit, self._calibration = Reservoir(MOST_FIT, seed), Reservoir(_MOST_CALIBRATION, seed)
        self._stretches = Reservoir(MOST_FIT + _MOST_CALIBRATION, seed, _STRETCH)
        room = max(8, _MOST_KEPT_VALUES // math.prod(form.shape))
        self._inputs = Reservoir(min(room, MOST_FIT), seed)
        self._spare_inputs = Reservoir(min(room // 2, 2 * MOST_FIT), seed)
        self._prints: list[Batch] = []
        self._unsampled: list[Batch] = []

    def add(self, batch: Batch, sensed: Batch) -> None:
        """Take a batch of inputs, with their sensors' `values` and their fingerprints."""
        chosen, whole = for_fitting(batch.rows, self._groups, self._seed), batch.first_pieces
        self._inputs.add(whole.take(chosen))
        self._spare_inputs.add(whole.take(~chosen & (self._groups is None)))
        self._prints.append(
            Batch({key: sensed.tensors[key] for key in ("whole", "prints")}, batch.rows)
        )
        self._stretches.add(sensed)
        self._unsampled.append(sensed)
        self.size += len(batch)
        while self.size > _KEPT_WHOLE and self._unsampled:
            part = self._unsampled.pop()
            chosen = for_fitting(part.rows, self._groups, self._seed)
            self._fit.add(part.take(chosen))
            self._calibration.add(part.take(~chosen))

    def split(self, softmax: slice | None) -> tuple[Split, Batch, list[Batch], RepeatRates]:
        """The split, the sensors of both parts, inputs to corrupt, and the rates of repeats."""
        whole, prints = join(self._prints).in_order().tensors.values()
        originals, groups = self._inputs.sample(), self._groups
        copies, firsts = copy_groups(whole, self._form, originals), first_copies(whole)
        repeats = RepeatRates.of(prints if copies is None else prints[firsts])
        real = ~repeats(prints)[1]  # Probes are no examples of the traffic.
        clean = _among(self._stretches.sample(), real if copies is None else real & firsts)
        values = clean.tensors["values"]
        length = run_length(
            Axes.of(values)(values), _JOINTS, values[:, softmax].argmax(1) if softmax else None
        )
        if length == 1 and (copies is not None or not self._unsampled):
            clean = _among(self._unsampled + self._fit.sample() + self._calibration.sample(), real)
            groups = copies if groups is None else groups
        split = Split(clean.rows, self._seed, groups, length)
        if groups is not self._groups or (groups is None and length > 1) or not real.all():
            inputs = originals + self._spare_inputs.sample()
            kept = (one.take(split.for_fitting(one.rows) & real[one.rows]) for one in inputs)
            originals = [one.in_order() for one in rebatch(filter(len, kept), self.size)]
        return split, clean, originals, repeats


def _among(batches: list[Batch], wanted: torch.Tensor) -> Batch:
    joined = join(batches)
    order = joined.rows.argsort()
    return joined.take(order[wanted[joined.rows[order]]])
