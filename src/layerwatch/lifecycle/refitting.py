"""Fit a version's detector, and measure it on examples that it has not seen."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from layerwatch.detectors.detector import Detector
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.window import read_window
from layerwatch.lifecycle.track import Examples, Track

FEWEST_EXAMPLES = 100

_MOST_REFERENCE, _MOST_POOL = 10_000, 1000
_WINDOWS, _WINDOW = 200, 10


@dataclass(frozen=True)
class Refit:
    detector: Detector
    fitted: FittedDetector
    figures: dict[str, float]


def refit(track: Track, subject: Any, examples: Examples) -> Refit:
    """A quarter of `examples` is kept back for windows of ten: clean, or half corrupted."""
    examples = examples[torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))]
    kept_back = min(_MOST_POOL, len(examples) // 4)
    pool, reference = examples[:kept_back], examples[kept_back : kept_back + _MOST_REFERENCE]
    network = subject.network
    tokenizer = network.encoder and network.encoder.tokenizer
    detector = Detector(network.model, tokenizer=tokenizer, **track.detector_settings)
    detector.fit(track.inputs(subject, reference), labels=track.labels(reference))
    fitted = replace(detector.fitted, preparation=subject.preparation)
    clean, *corrupted = (
        read_window(network, fitted, track.inputs(subject, some)).evidence
        for some in (pool, *(track.corrupt(pool, name, seed=1) for name in track.corruptions()))
    )
    generator, alarms = torch.Generator().manual_seed(0), []
    for index in range(_WINDOWS):
        first, second = torch.randperm(len(pool), generator=generator)[:_WINDOW].chunk(2)
        for other in (clean, corrupted[index % len(corrupted)]):
            p_value = fitted.aggregator.p_value(torch.cat([clean[first], other[second]]), 199, 0)
            alarms.append(p_value <= fitted.settings.alpha)
    false_alarms, power = torch.tensor(alarms).view(-1, 2).double().mean(0).tolist()
    return Refit(
        detector, fitted, {"pool": len(pool), "power": power, "false_alarms": false_alarms}
    )
