"""Pass a delivery of files through the stream engine, in their order of arrival."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import torch

from layerwatch.activations.network import Network
from layerwatch.activations.sensors import INPUT
from layerwatch.detectors.accuracy.judge import worth_keeping
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.repeats import REPEATS
from layerwatch.detectors.result import Result
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.detectors.verdict import shown_suspects
from layerwatch.detectors.window import MOST_TESTED, Window
from layerwatch.inputs.batch import Batch
from layerwatch.lifecycle.track import Examples
from layerwatch.statistics.dependence import sorted_by_class

_FEWEST_SORTED = 20


class Judged(NamedTuple):
    """The `result`, and the `examples` that it is about: all, or those since the shift began.

    `scores` and a classifier's `answers` are those of all examples.
    """

    result: Result
    examples: Examples
    scores: torch.Tensor
    answers: torch.Tensor | None


def judge_delivery(
    engine: StreamEngine,
    network: Network,
    fitted: FittedDetector,
    read: Callable[[Examples, int], Window],
    examples: Examples,
    details: pd.DataFrame,
) -> Judged:
    """`details` has each example's `file` and `name`."""
    first, alarms, orders, scores, answers = engine.state.examples, [], [], [], []
    sources = torch.tensor(pd.factorize(details["file"])[0])
    for start in range(0, len(examples), MOST_TESTED):
        window = read(examples[start : start + MOST_TESTED], 0)
        order = _arrival_order(window.readings, sources[start : start + MOST_TESTED])
        positions = engine.count(len(order)) + order.argsort()
        readings = replace(window.readings, rows=positions).in_order()
        inputs = [replace(one, rows=positions[one.rows]) for one in window.suspects.examples]
        alarms += engine.add(readings, inputs)
        orders.append(start + order)
        scores.append(window.scores)
        answers += [own] if (own := window.readings.tensors.get("answers")) is not None else []
    each = torch.cat(scores), torch.cat(answers) if answers else None
    if not alarms:
        return Judged(
            replace(engine.describe(readings, False), effect=window.effect), examples, *each
        )
    engine.reset()
    alarm = max(alarms, key=lambda one: (one.resembles != REPEATS, bool(one.harmful), one.at))
    order, onset = torch.cat(orders), max(first, alarm.began)
    # The clean examples around a shift would water its effect down, and crowd out its suspects.
    shifted = examples[order[onset - first :][: alarm.size]]
    window = read(shifted[:MOST_TESTED], worth_keeping(fitted))
    if alarm.began >= first:
        placed = tuple(replace(one, rows=one.rows + onset) for one in window.suspects.examples)
        suspects = replace(window.suspects, examples=placed)
        alarm = replace(alarm, **shown_suspects(fitted, suspects, network.tokenizer))
    names = [
        str(details["name"].iloc[int(order[at - first])]) if at >= first else "an earlier check"
        for at in alarm.suspects
    ]
    alarm = engine.reconsidered(alarm, network, window.readings, window.inputs)
    cautions = window.cautions(fitted, {INPUT: alarm.input_evidence or 0} | alarm.layers)
    found = replace(
        alarm, effect=window.effect, suspect_names=names, cautions=alarm.cautions + cautions
    )
    return Judged(found, shifted, *each)


def _arrival_order(readings: Batch, sources: torch.Tensor) -> torch.Tensor:
    """A file that is sorted by class has lost its order of arrival, and is shuffled."""
    lengths = sources.unique_consecutive(return_counts=True)[1]
    orders = list(torch.arange(len(readings)).split(lengths.tolist()))
    for at, rows in enumerate(orders if "answers" in readings.tensors else ()):
        if len(rows) >= _FEWEST_SORTED and sorted_by_class(readings.tensors["answers"][rows]):
            orders[at] = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
    return torch.cat(orders)
