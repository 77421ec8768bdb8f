"""Read a window of any size in bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from layerwatch.activations.batch import PLAIN, Batch, join
from layerwatch.activations.form import InputForm
from layerwatch.activations.network import Network
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import read, require_finite
from layerwatch.detectors.effect import EffectScale
from layerwatch.detectors.method import Aggregator
from layerwatch.errors import InputError
from layerwatch.progress import progress

MOST_TESTED = 20_000
_SUSPECTS = 12


@dataclass(frozen=True)
class WindowReading:
    """`evidence` is that of `rows`: all rows, or a uniform sample of a huge window."""

    evidence: torch.Tensor
    rows: torch.Tensor
    scores: torch.Tensor
    effect: float
    suspects: list[Batch]


def read_window(
    network: Network,
    form: InputForm,
    aggregator: Aggregator,
    scale: EffectScale,
    batches: Iterable[Batch],
    seed: int,
) -> WindowReading:
    tested = Reservoir(MOST_TESTED, seed)
    sums = torch.zeros_like(scale.clean)
    rows: list[int] = []
    scores: list[float] = []
    suspects: list[tuple[float, int, Batch]] = []
    for batch in progress(batches, "Reading batches"):
        values = read(aggregator.sensors, network, form, batch)
        require_finite(aggregator.sensors, values, batch.rows)
        evidence = aggregator.evidence(values)
        tested.add(Batch({PLAIN: evidence}, batch.rows))
        sums += scale.sums(values)
        batch_scores = aggregator.scores(evidence)
        rows += batch.rows.tolist()
        scores += batch_scores.tolist()
        for index in batch_scores.argsort(descending=True, stable=True)[:_SUSPECTS, None]:
            if len(suspects) < _SUSPECTS or batch_scores[index] > -suspects[-1][0]:
                example = batch if batch.in_pieces else batch.take(index)
                suspects.append((-float(batch_scores[index]), int(example.rows), example))
                suspects = sorted(suspects, key=lambda suspect: suspect[:2])[:_SUSPECTS]
    if not rows:
        raise InputError("The window is empty: it needs at least one example.")
    sample = join(tested.sample())
    sample = sample.take(sample.rows.argsort())
    return WindowReading(
        sample.tensors[PLAIN],
        sample.rows,
        torch.tensor(scores)[torch.tensor(rows).argsort()],
        scale.effect(sums, len(rows)),
        [example for _, _, example in suspects],
    )
