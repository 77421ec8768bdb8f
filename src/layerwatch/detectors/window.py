"""Read a window of any size in bounded memory."""

from dataclasses import dataclass
from typing import Any

import torch

from layerwatch.activations.batch import Batch
from layerwatch.activations.feed import feed
from layerwatch.activations.network import Network
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import read, require_finite
from layerwatch.detectors.cautions import marks
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.seen import fingerprints, replace_seen
from layerwatch.errors import InputError
from layerwatch.progress import progress

MOST_TESTED = 20_000
_SUSPECTS = 12


@dataclass(frozen=True)
class WindowReading:
    """The first three tensors are those of `rows`: all, or a sample of a huge window.

    `shape` is that of its examples, if they all have the same.
    """

    evidence: torch.Tensor
    right: torch.Tensor
    marks: torch.Tensor
    rows: torch.Tensor
    scores: torch.Tensor
    effect: float
    suspects: list[Batch]
    shape: tuple[int, ...] | None


def read_window(network: Network, fitted: FittedDetector, data: Any) -> WindowReading:
    # A model or data set that draws random numbers must not repeat the reference's.
    with network.undisturbed(fitted.settings.seed + 1):
        return _read(network, fitted, data)


def _read(network: Network, fitted: FittedDetector, data: Any) -> WindowReading:
    form, aggregator, scale = fitted.form, fitted.aggregator, fitted.effect_scale
    tested = Reservoir(MOST_TESTED, fitted.settings.seed)
    sums = torch.zeros_like(scale.clean)
    rows: list[int] = []
    scores: list[float] = []
    suspects: list[tuple[float, int, Batch]] = []
    shapes: set[tuple[int, ...]] = set()
    for batch in progress(feed(network, form, data), "Reading batches"):
        values = read(aggregator.sensors, network, form, batch)
        require_finite(aggregator.sensors, values, batch.rows)
        judged = fitted.judge(values)
        judged |= {"prints": fingerprints(batch), "marks": marks(form, aggregator.sensors, values)}
        tested.add(Batch(judged, batch.rows))
        shapes.add(tuple(batch.tensors[form.main].shape[1:]))
        sums += scale.sums(values)
        batch_scores = aggregator.scores(judged["evidence"])
        rows += batch.rows.tolist()
        scores += batch_scores.tolist()
        for index in batch_scores.argsort(descending=True, stable=True)[:_SUSPECTS, None]:
            if len(suspects) < _SUSPECTS or batch_scores[index] > -suspects[-1][0]:
                example = batch if batch.in_pieces else batch.take(index)
                suspects.append((-float(batch_scores[index]), int(example.rows), example))
                suspects = sorted(suspects, key=lambda suspect: suspect[:2])[:_SUSPECTS]
    if not rows:
        raise InputError("The window is empty, or is a generator that has run already.")
    sample = tested.in_order()
    return WindowReading(
        replace_seen(
            sample.tensors["evidence"],
            sample.tensors["prints"],
            fitted.seen,
            aggregator.calibration,
        ),
        sample.tensors["right"],
        sample.tensors["marks"],
        sample.rows,
        torch.tensor(scores)[torch.tensor(rows).argsort()],
        scale.effect(sums, len(rows)),
        [example for _, _, example in suspects],
        shapes.pop() if len(shapes) == 1 else None,
    )
