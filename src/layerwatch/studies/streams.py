"""How soon the sequential test notices each shift."""

import numpy as np
import pandas as pd
import torch

from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.stream.sequential_test import Guarantee, SequentialTest
from layerwatch.statistics.sequential import ShiryaevRoberts
from layerwatch.studies.grid import Values, evidence_of
from layerwatch.studies.suite import CLEAN, NO_SHIFT, Protocol, Suite, shifted_pool

_STREAMS, _LONGEST = 9, 1000


def first_alarm(test: SequentialTest, evidence: torch.Tensor, start: int = 0) -> float:
    """The examples from `start` up to an alarm, or infinity. Earlier alarms only reset it."""
    sums = ShiryaevRoberts.empty(test.bets)
    position, step = 0, 100
    while position < len(evidence):
        rows = torch.arange(position, min(len(evidence), position + step))
        sums, at = test.advance(sums, evidence[rows], rows)
        if at is not None and at >= start:
            return at + 1 - start
        position, step = position + step if at is None else at + 1, min(2 * step, 4000)
        sums = sums if at is None else ShiryaevRoberts.empty(test.bets, position)
    return np.inf


def stream_delays(
    suite: Suite, protocol: Protocol, fitted: FittedDetector, values: Values, every: float
) -> pd.DataFrame:
    """`shift, delta, streams, length, caught, median_delay`, on the first split."""
    rows = []
    if fitted.aggregator.for_streams():
        test = SequentialTest(fitted, Guarantee(every))
        pool, generator = protocol.split(len(suite.labels), 0)[1], np.random.default_rng(0)
        evidence = {name: evidence_of(fitted, values, name, pool) for name in suite.versions}
        cells = [(shift, delta) for shift in suite.shifts for delta in protocol.deltas]
        for shift, delta in [(NO_SHIFT, 0.0), *cells]:
            kept, replaced = shifted_pool(shift, delta, suite.labels[pool].numpy(), generator)
            marks = torch.from_numpy(replaced)[:, None]
            mixed = evidence[shift.version][kept].where(marks, evidence[CLEAN][kept])
            orders = [generator.permutation(len(kept))[:_LONGEST] for _ in range(_STREAMS)]
            delays = np.array([first_alarm(test, mixed[order]) for order in orders])
            figures = len(orders[0]), np.isfinite(delays).mean(), np.median(delays)
            rows.append((shift.name, delta, _STREAMS, *figures))
    return pd.DataFrame(
        rows, columns=["shift", "delta", "streams", "length", "caught", "median_delay"]
    )
