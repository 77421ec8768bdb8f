"""Read a window of any size in bounded memory."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from layerwatch.activations.feed import feed
from layerwatch.activations.network import Network
from layerwatch.activations.sampling import Reservoir
from layerwatch.activations.sensors import CLASSES, read, require_finite, runs_of
from layerwatch.detectors.adaptation.alignment import room_for_inputs, shuffled_batches
from layerwatch.detectors.cautions import Levels, example_levels
from layerwatch.detectors.changes.measures import take_measures
from layerwatch.detectors.copies import first_copies
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.repeats import both_prints
from layerwatch.detectors.suspects import Suspects
from layerwatch.errors import InputError
from layerwatch.inputs.batch import Batch, join
from layerwatch.inputs.form import InputForm
from layerwatch.inputs.words import READ_CHARACTERS
from layerwatch.progress import progress

MOST_TESTED = 20_000


@dataclass(frozen=True)
class Window:
    """`readings` has all examples, or a sample of a huge window. `shapes` are those it came in.

    `inputs` are a sample of the examples themselves, if any were asked for.
    """

    readings: Batch
    scores: torch.Tensor
    effect: float
    suspects: Suspects
    levels: Levels
    shapes: set[tuple[int, ...]]
    inputs: list[Batch]
    novelty: tuple[torch.Tensor, Suspects]

    def as_new_content(self) -> Window:
        """With the examples ranked by their novelty alone."""
        return replace(self, scores=self.novelty[0], suspects=self.novelty[1])

    def distinct_inputs(self, form: InputForm) -> list[Batch]:
        """One copy of each of the `inputs`, in batches that do not follow their order."""
        firsts = self.readings.rows[first_copies(self.readings.tensors["prints"])]
        return shuffled_batches(self.inputs, firsts, form)

    def cautions(self, fitted: FittedDetector, sources: dict[str, float]) -> list[str]:
        """Mistakes that could explain a shift, given the evidence of each source."""
        found = fitted.levels.cautions(self.levels, sources) if fitted.levels else []
        (shape, *others), usual = self.shapes, fitted.form.shape
        if others or shape == usual or fitted.form.kind.has_tokens or fitted.form.padding:
            return found
        return [
            f"The window's examples have the shape {shape}, and the reference's first {usual}.",
            *found,
        ]


def read_window(network: Network, fitted: FittedDetector, data: Any, kept: int = 0) -> Window:
    """Up to `kept` of its inputs are kept, as far as their size allows."""
    form, sensors, scale = fitted.form, fitted.aggregator.sensors, fitted.effect_scale
    tested, sums = Reservoir(MOST_TESTED, fitted.settings.seed), torch.zeros_like(scale.clean)
    scored, suspects, newest, shapes = [], Suspects(), Suspects(), set()
    inputs = Reservoir(min(kept, room_for_inputs(form)), fitted.settings.seed)
    softmax = runs_of(sensors.sources).get(CLASSES)
    # A model or data set that draws random numbers must not repeat the reference's.
    with network.undisturbed(fitted.settings.seed + 1):
        for batch in progress(feed(network, form, data), "Reading batches"):
            values = read(sensors, network, form, batch)
            require_finite(sensors, values, batch.rows)
            more = both_prints(form, batch) | {"levels": example_levels(form, sensors, values)}
            more |= {"answers": values[:, softmax].argmax(1)} if softmax else {}
            more |= take_measures(form, sensors, batch, values) if fitted.profile else {}
            texts = batch.texts and [text[:READ_CHARACTERS] for text in batch.texts]
            tested.add(readings := Batch(fitted.reduce(values) | more, batch.rows, texts=texts))
            scores = fitted.scores(evidence := readings.tensors["evidence"])
            novelty = fitted.aggregator.novelty(fitted.calibration, evidence, scores)
            scored.append(Batch({"scores": scores, "novelty": novelty}, batch.rows))
            newest = newest.add(novelty, batch, evidence)
            if kept and not batch.in_pieces:
                inputs.add(batch)
            suspects, sums = suspects.add(scores, batch, evidence), sums + scale.sums(values)
            shapes.add(tuple(batch.tensors[form.main].shape[1:]))
    if not scored:
        raise InputError("The window is empty, or is a generator that has run already.")
    sample = join(tested.sample()).in_order()
    scores, novelty = join(scored).in_order().tensors.values()
    own, levels = sample.tensors, Levels.of(sample.tensors.pop("levels"))
    own["evidence"] = fitted.calibration.replace_seen(own["evidence"], own.pop("whole"))
    effect = scale.effect(sums, len(scores))
    return Window(
        sample, scores, effect, suspects, levels, shapes, inputs.sample(), (novelty, newest)
    )
