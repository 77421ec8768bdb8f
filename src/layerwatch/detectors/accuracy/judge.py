"""Hear a judge on a shifted window: the same network, with the shift undone where it can be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.network import ModelError, Network
from layerwatch.detectors.adaptation.alignment import FEWEST_EXAMPLES, Aligner, shuffled_batches
from layerwatch.detectors.adaptation.columns import restorations
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.inputs.batch import Batch, join

_MOST_JUDGED = 1000
_UNUSUAL = 0.97
# The examples that are not unusual count as clean if their mean rank is below this.
_CLEAN_RANK = 0.6


class Hearing(NamedTuple):
    """Reduced readings of the examples `at` some positions, for each guess at what they were.

    They are a sample of this `part` of the window.
    """

    at: torch.Tensor
    guesses: list[dict[str, torch.Tensor]]
    part: float


def worth_keeping(fitted: FittedDetector) -> int:
    """How many of a window's inputs the judge would like to hear."""
    return _MOST_JUDGED if fitted.accuracy and fitted.targets and fitted.model else 0


def hear(
    network: Network, fitted: FittedDetector, readings: Batch, inputs: Sequence[Batch]
) -> Hearing | None:
    """From a sample of the inputs behind `readings`. None if there is nothing to undo them with."""
    targets, sensors, form = fitted.targets, fitted.aggregator.sensors, fitted.form
    if targets is None or not isinstance(sensors, ChannelSummaries):
        return None
    wanted = readings.rows[_damaged(fitted, readings.tensors["evidence"])]
    batches = shuffled_batches(inputs, wanted, form)
    if sum(map(len, batches)) < FEWEST_EXAMPLES:
        return None
    aligner = Aligner(network, form, sensors, targets, batches)
    at = torch.searchsorted(readings.rows, torch.cat([batch.rows for batch in batches]))
    try:
        with network.undisturbed(fitted.settings.seed):
            if targets.donors is not None:
                found = _with_restored_columns(aligner, targets.donors)
            else:
                before = readings.tensors["cluster"][at]
                found = [aligner.align(before, rounds=1).values] if targets.taps else []
    except ModelError:  # A restored row may leave the model's domain.
        return None
    if not found or not all(values.isfinite().all() for values in found):
        return None
    return Hearing(at, [fitted.reduce(values) for values in found], len(wanted) / len(readings))


def _damaged(fitted: FittedDetector, evidence: torch.Tensor) -> torch.Tensor:
    """The unusual examples if they came among clean ones, and otherwise all."""
    clean = fitted.calibration.derived("ranked", lambda rows: fitted.scores(rows).sort().values)
    ranks = torch.searchsorted(clean, fitted.scores(evidence)) / len(clean)
    unusual = ranks > _UNUSUAL
    among_clean = (
        unusual.float().mean() > 2 * (1 - _UNUSUAL) and ranks[~unusual].mean() < _CLEAN_RANK
    )
    return unusual if among_clean else torch.ones_like(unusual)


def _with_restored_columns(aligner: Aligner, donors: torch.Tensor) -> list[torch.Tensor]:
    form, whole = aligner.form, join(aligner.batches)
    main, found = whole.tensors[form.main], []
    for rows in restorations(main.reshape(len(main), -1).float(), donors):
        restored = replace(
            whole, tensors=whole.tensors | {form.main: rows.view(main.shape).to(main)}
        )
        found.append(replace(aligner, batches=list(restored.split(form.batch_size))).read())
    return found
