"""False alarms and power on traffic in its order of arrival, with default settings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from layerwatch.activations.network import Network
from layerwatch.detectors.fitting import Fitting
from layerwatch.detectors.reference import Reference
from layerwatch.detectors.stream.sequential_test import Guarantee
from layerwatch.detectors.verdict import weigh_window
from layerwatch.detectors.window import MOST_TESTED, read_window
from layerwatch.inputs.batch import join
from layerwatch.studies.streams import alarm_positions


@dataclass(frozen=True)
class Traffic:
    """A network, the sizes of its windows, and draws of a reference with streams by name."""

    name: str
    network: Network
    sizes: Iterable[int]
    draws: Iterable[tuple[Any, Mapping[str, Any]]]
    inputs: Callable[[Any], Any] = lambda examples: examples


def traffic_table(suites: Iterable[Traffic], windows: int) -> pd.DataFrame:
    """`suite, stream, n, references, run_length, windows, flagged`, then a monitor's figures.

    Each reference tests up to so many consecutive `windows` of each size. The monitor reads every
    example: `watched` and `alarms` are totals, and `slowest_alarm` is the latest first one.
    """
    return pd.DataFrame([row for suite in suites for row in _rows(suite, windows)])


def _rows(suite: Traffic, most: int) -> Iterator[dict[str, Any]]:
    fitting, network = Fitting.of({"": {"method": "default"}}), suite.network
    flagged, alarms, watched, lengths = (
        defaultdict(list),
        defaultdict(list),
        defaultdict[str, int](int),
        [],
    )
    for reference, streams in suite.draws:
        fitted = fitting.fit(network, Reference(suite.inputs(reference)))[1][""]
        lengths.append(fitted.calibration.run_length)
        for name, stream in streams.items():
            starts = range(0, len(stream), MOST_TESTED)
            parts = [
                read_window(network, fitted, suite.inputs(stream[at : at + MOST_TESTED]))
                for at in starts
            ]
            readings = replace(
                join([one.readings for one in parts]), rows=torch.arange(len(stream))
            )
            for size in suite.sizes:
                count = len(stream) // size
                for at in np.linspace(0, count - 1, min(count, most)).round().astype(int) * size:
                    some = replace(readings.take(slice(at, at + size)), rows=torch.arange(size))
                    window = replace(parts[0], readings=some, scores=torch.zeros(size))
                    flagged[name, size].append(weigh_window(fitted, window, None).shifted)
            alarms[name].append(list(alarm_positions(fitted, readings, Guarantee())))
            watched[name] += len(stream)
    for (name, size), verdicts in flagged.items():
        yield (
            {"suite": suite.name, "stream": name, "n": size, "references": len(lengths)}
            | {
                "run_length": np.mean(lengths),
                "windows": len(verdicts),
                "flagged": np.mean(verdicts),
            }
            | {"watched": watched[name], "alarms": sum(map(len, alarms[name]))}
            | {"slowest_alarm": np.max([one[0] + 1 if one else np.nan for one in alarms[name]])}
        )
