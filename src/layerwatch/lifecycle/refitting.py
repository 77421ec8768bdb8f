"""Fit a version's detector, and measure it on examples that it has not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from layerwatch.activations.network import Network
from layerwatch.detectors.accuracy.judge import worth_keeping
from layerwatch.detectors.fitted import FittedDetector, Settings
from layerwatch.detectors.fitting import Fitting
from layerwatch.detectors.reference import Reference
from layerwatch.detectors.result import Result
from layerwatch.detectors.table_layouts import fills_for
from layerwatch.detectors.tables import TableRows
from layerwatch.detectors.verdict import judge_window
from layerwatch.detectors.window import read_window
from layerwatch.lifecycle.track import Examples, Track

_MOST_REFERENCE, _MOST_POOL = 10_000, 2000
_WINDOWS, _WINDOW = 200, 10
# With this many false alarms to expect, twice as many stand out from chance six times in seven.
_EXPECTED_ALARMS = 10


@dataclass(frozen=True)
class Refit:
    fitted: FittedDetector
    network: Network
    figures: dict[str, float]

    def test(self, inputs: Any) -> Result:
        window = read_window(self.network, self.fitted, inputs, worth_keeping(self.fitted))
        return judge_window(self.network, self.fitted, window)


def _fewest_windows(track: Track) -> int:
    return math.ceil(_EXPECTED_ALARMS / float(track.detector_settings.get("alpha", Settings.alpha)))


def fewest_examples(track: Track) -> int:
    """Enough to test the false-alarm rate against alpha, and half as many again to fit on."""
    return math.ceil(1.5 * _fewest_windows(track))


def refit(track: Track, subject: Any, examples: Examples, seed: int = 0) -> Refit:
    """Some of `examples` are kept back, to measure power and false alarms on."""
    generator, needed = torch.Generator().manual_seed(seed), _fewest_windows(track)
    order = torch.randperm(len(examples), generator=generator)
    kept_back = min(max(needed, min(_MOST_POOL, len(examples) // 4)), 2 * len(examples) // 3)
    # The reference keeps its order, which shows its runs.
    pool = examples[order[:kept_back]]
    reference = examples[order[kept_back : kept_back + _MOST_REFERENCE].sort().values]
    network, fitting = (
        subject.network,
        Fitting.of({"": {"method": "default"}}, **track.detector_settings),
    )
    inputs = track.inputs(subject, reference)
    given = Reference(inputs, track.labels(reference), preparation=subject.preparation)
    if isinstance(inputs, TableRows):
        given = replace(given, layout=inputs.layout, fills=fills_for(inputs))
    given = replace(given, classes=getattr(subject, "classes", None))
    fitted = replace(fitting.fit(network, given)[1][""], layout=given.layout)
    clean, *corrupted = (
        read_window(network, fitted, track.inputs(subject, some)).readings.tensors["evidence"]
        for some in (pool, *(track.corrupt(pool, name, seed=1) for name in track.corruptions()))
    )

    def alarm_rate(windows: Sequence[torch.Tensor]) -> float:
        alpha = fitted.settings.alpha
        p_values = [fitted.p_value(one, math.ceil(10 / alpha) - 1) for one in windows]
        return sum(p_value <= alpha for p_value in p_values) / len(windows)

    halves = (
        torch.randperm(len(pool), generator=generator)[:_WINDOW].chunk(2) for _ in range(_WINDOWS)
    )
    shifted = [
        torch.cat([clean[first], corrupted[index % len(corrupted)][second]])
        for index, (first, second) in enumerate(halves)
    ]
    # Windows that shared examples would not be independent, so a small pool gets small windows.
    apart = clean.split(max(1, len(pool) // (5 * needed)))
    figures = {"pool": len(pool), "clean_windows": len(apart), "power": alarm_rate(shifted)}
    return Refit(fitted, network, figures | {"false_alarms": alarm_rate(apart)})
