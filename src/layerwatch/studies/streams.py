"""How soon the sequential test notices each shift."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from layerwatch.detectors.accuracy.estimate import TOLERANCE
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.stream.engine import StreamEngine
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.stream.state import StreamState
from layerwatch.inputs.batch import Batch
from layerwatch.studies.grid import Values, evidence_of
from layerwatch.studies.suite import CLEAN, NO_SHIFT, Protocol, Suite, shifted_pool

_STREAMS, _LONGEST = 9, 1000
_AT_ONCE = 128


def alarm_positions(fitted: FittedDetector, readings: Batch, guarantee: Guarantee) -> Iterator[int]:
    """Where a monitor that reads every example alarms, if it is soon reset each time."""
    engine = StreamEngine(fitted, guarantee, StreamState(), TOLERANCE, None)
    for part in readings.split(_AT_ONCE):
        rows = engine.count(len(part)) + torch.arange(len(part))
        if alarms := engine.add(replace(part, rows=rows), []):
            engine.reset()
            yield from (alarm.at for alarm in alarms)


def first_alarm(
    fitted: FittedDetector, evidence: torch.Tensor, every: float, start: int = 0
) -> float:
    """The distinct examples from `start` up to an alarm, or infinity."""
    rows = torch.arange(len(evidence))
    readings = Batch({"evidence": evidence, "correctness": evidence[:, :0], "prints": rows}, rows)
    found = alarm_positions(replace(fitted, accuracy=None), readings, Guarantee(every))
    return next((at + 1 - start for at in found if at >= start), np.inf)


def stream_delays(
    suite: Suite, protocol: Protocol, fitted: FittedDetector, values: Values, every: float
) -> pd.DataFrame:
    """`shift, delta, streams, length, caught, median_delay`, on the first split."""
    rows = []
    if fitted.aggregator.for_streams():
        pool, generator = protocol.split(len(suite.labels), 0)[1], np.random.default_rng(0)
        evidence = {name: evidence_of(fitted, values, name, pool) for name in suite.versions}
        cells = [(shift, delta) for shift in suite.shifts for delta in protocol.deltas]
        for shift, delta in [(NO_SHIFT, 0.0), *cells]:
            kept, replaced = shifted_pool(shift, delta, suite.labels[pool].numpy(), generator)
            marks = torch.from_numpy(replaced)[:, None]
            mixed = evidence[shift.version][kept].where(marks, evidence[CLEAN][kept])
            orders = [generator.permutation(len(kept))[:_LONGEST] for _ in range(_STREAMS)]
            delays = np.array(
                [first_alarm(fitted, mixed[torch.from_numpy(order)], every) for order in orders]
            )
            figures = len(orders[0]), np.isfinite(delays).mean(), np.median(delays)
            rows.append((shift.name, delta, _STREAMS, *figures))
    return pd.DataFrame(
        rows, columns=["shift", "delta", "streams", "length", "caught", "median_delay"]
    )
