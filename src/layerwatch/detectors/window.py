"""Read a window of any size in bounded memory."""

from dataclasses import dataclass
from typing import Any

import torch

from layerwatch.activations.feed import feed
from layerwatch.activations.network import Network
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import CLASSES, read, require_finite, runs_of
from layerwatch.detectors.cautions import Levels, example_levels
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.repeats import both_prints
from layerwatch.detectors.suspects import Suspects
from layerwatch.errors import InputError
from layerwatch.inputs.batch import Batch, join
from layerwatch.progress import progress

MOST_TESTED = 20_000


@dataclass(frozen=True)
class Window:
    """`readings` has all examples, or a sample of a huge window. `shapes` are those it came in."""

    readings: Batch
    scores: torch.Tensor
    effect: float
    suspects: Suspects
    levels: Levels
    shapes: set[tuple[int, ...]]

    def cautions(self, fitted: FittedDetector, sources: dict[str, float]) -> list[str]:
        """Mistakes that could explain a shift, given the evidence of each source."""
        found = fitted.levels.cautions(self.levels, sources) if fitted.levels else []
        (shape, *others), usual = self.shapes, fitted.form.shape
        if others or shape == usual or fitted.form.kind.has_tokens:
            return found
        return [
            f"The window's examples have the shape {shape}, and the reference's first {usual}.",
            *found,
        ]


def read_window(network: Network, fitted: FittedDetector, data: Any) -> Window:
    form, sensors, scale = fitted.form, fitted.aggregator.sensors, fitted.effect_scale
    tested, sums = Reservoir(MOST_TESTED, fitted.settings.seed), torch.zeros_like(scale.clean)
    scored, suspects, shapes = [], Suspects(), set()
    softmax = runs_of(sensors.sources).get(CLASSES)
    # A model or data set that draws random numbers must not repeat the reference's.
    with network.undisturbed(fitted.settings.seed + 1):
        for batch in progress(feed(network, form, data), "Reading batches"):
            values = read(sensors, network, form, batch)
            require_finite(sensors, values, batch.rows)
            more = both_prints(form, batch) | {"levels": example_levels(form, sensors, values)}
            more |= {"answers": values[:, softmax].argmax(1)} if softmax else {}
            tested.add(readings := Batch(fitted.reduce(values) | more, batch.rows))
            scores = fitted.scores(readings.tensors["evidence"])
            scored.append(Batch({"scores": scores}, batch.rows))
            suspects, sums = suspects.add(scores, batch), sums + scale.sums(values)
            shapes.add(tuple(batch.tensors[form.main].shape[1:]))
    if not scored:
        raise InputError("The window is empty, or is a generator that has run already.")
    sample, scores = join(tested.sample()).in_order(), join(scored).in_order().tensors["scores"]
    own, levels = sample.tensors, Levels.of(sample.tensors.pop("levels"))
    own["evidence"] = fitted.calibration.replace_seen(own["evidence"], own.pop("whole"))
    return Window(sample, scores, scale.effect(sums, len(scores)), suspects, levels, shapes)
