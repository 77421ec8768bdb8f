"""Pass a delivery of files through the stream engine, in their order of arrival."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from layerwatch.activations.sensors import INPUT
from layerwatch.detectors.accuracy.judge import worth_keeping
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.repeats import REPEATS
from layerwatch.detectors.result import Result
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.detectors.window import MOST_TESTED, Window, read_window
from layerwatch.inputs.batch import Batch
from layerwatch.lifecycle.track import Examples, Track
from layerwatch.models.subject import Subject
from layerwatch.statistics.dependence import sorted_by_class

_FEWEST_SORTED = 20


def judge_delivery(
    engine: StreamEngine,
    track: Track,
    subject: Subject,
    fitted: FittedDetector,
    files: Mapping[str, Examples],
) -> tuple[Result, Examples]:
    """The result, and the examples that it is about: all, or those since the shift began."""

    def read(some: Examples, kept: int = 0) -> Window:
        return read_window(subject.network, fitted, track.inputs(subject, some), kept)

    parts, first, alarms = list(files.values()), engine.state.examples, []
    examples = type(parts[0]).join(parts)
    sources = torch.arange(len(parts)).repeat_interleave(torch.tensor([len(one) for one in parts]))
    orders = []
    for start in range(0, len(examples), MOST_TESTED):
        window = read(examples[start : start + MOST_TESTED])
        order = _arrival_order(window.readings, sources[start : start + MOST_TESTED])
        positions = engine.count(len(order)) + order.argsort()
        readings = replace(window.readings, rows=positions).in_order()
        suspects = [replace(one, rows=positions[one.rows]) for one in window.suspects.examples]
        alarms += engine.add(readings, suspects)
        orders.append(start + order)
    if not alarms:
        return replace(engine.quiet_result(readings), effect=window.effect), examples
    engine.reset()
    alarm = max(alarms, key=lambda one: (one.resembles != REPEATS, bool(one.harmful), one.at))
    origins = [f"{file}, example {at}" for file, some in files.items() for at in range(len(some))]
    order = torch.cat(orders)
    names = [
        origins[order[at - first]] if at >= first else "an earlier check" for at in alarm.suspects
    ]
    # The clean examples around a shift would water its effect down.
    shifted = examples[order[max(0, alarm.began - first) :][: alarm.size]]
    window = read(shifted[:MOST_TESTED], worth_keeping(fitted))
    alarm = engine.reconsidered(alarm, subject.network, window.readings, window.inputs)
    cautions = window.cautions(fitted, {INPUT: alarm.input_evidence or 0} | alarm.layers)
    found = replace(
        alarm, effect=window.effect, suspect_names=names, cautions=alarm.cautions + cautions
    )
    return found, shifted


def _arrival_order(readings: Batch, sources: torch.Tensor) -> torch.Tensor:
    """A file that is sorted by class has lost its order of arrival, and is shuffled."""
    orders = list(torch.arange(len(readings)).split(sources.unique(return_counts=True)[1].tolist()))
    for at, rows in enumerate(orders if "answers" in readings.tensors else ()):
        if len(rows) >= _FEWEST_SORTED and sorted_by_class(readings.tensors["answers"][rows]):
            orders[at] = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    return torch.cat(orders)
