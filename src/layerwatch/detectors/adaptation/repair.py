"""A copy of the network that is adapted to a window, if that helps."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from layerwatch.activations.corrections import Correction
from layerwatch.activations.network import Network
from layerwatch.detectors.adaptation.acceptance import objection
from layerwatch.detectors.adaptation.alignment import FEWEST_EXAMPLES, Aligner
from layerwatch.detectors.adaptation.refinement import refine, worth_refining
from layerwatch.detectors.default.aggregator import PermutationTest
from layerwatch.detectors.fitted import FittedDetector
from layerwatch.detectors.verdict import weigh_window
from layerwatch.detectors.window import read_window
from layerwatch.errors import InputError

_MOST_EXAMPLES = 2000


@dataclass(frozen=True, repr=False)
class Repair:
    """The answer of `Detector.adapt`.

    Attributes:
        model: An adapted copy in evaluation mode, with the same layers and names of weights.
            If the repair was not accepted, it is the original itself.
        accepted: Whether adapting is expected to help.
        reason: Why it was accepted or declined, as a sentence.
    """

    model: nn.Module
    accepted: bool
    reason: str

    def __repr__(self) -> str:
        return f"Repair {'accepted' if self.accepted else 'declined'}. {self.reason}"


def repair(network: Network, fitted: FittedDetector, data: object) -> Repair:
    """See `Detector.adapt`."""
    targets, aggregator, seed = fitted.targets, fitted.aggregator, fitted.settings.seed
    if targets is None or not isinstance(aggregator, PermutationTest):
        raise InputError(
            "adapt needs a detector of the default method, fitted by Layerwatch 0.2 or later. "
            "Fit the detector again."
        )

    def declined(reason: str) -> Repair:
        return Repair(network.given, False, reason)

    window = read_window(network, fitted, data, _MOST_EXAMPLES)
    if not targets.taps:
        return declined("The network has no normalisation, and no hidden layer with a bias.")
    batches = window.distinct_inputs(fitted.form)
    if sum(map(len, batches)) < FEWEST_EXAMPLES:
        return declined(f"Adapting needs at least {FEWEST_EXAMPLES} distinct examples.")
    if not weigh_window(fitted, window, None).shifted:
        return declined("No shift was found.")
    aligner = Aligner(network, fitted.form, aggregator.sensors, targets, batches)
    with network.undisturbed(seed):
        original = aligner.read()
        aligned = aligner.align(targets.memberships(aligner.sensors, original).argmax(1), rounds=2)
        if not aligned.values.isfinite().all():
            return declined("The adapted network gives NaN or infinity.")
        assert aggregator.scorer.novelty is not None
        if against := objection(aligner, aggregator.scorer.novelty, original, aligned):
            return declined(against)
        if worth_refining(aligner, aligned):
            refined = refine(aligner, aligned, seed)
            aligned = refined if refined.values.isfinite().all() else aligned
    reason = f"{len(targets.taps)} layers were adapted to {len(original):,} examples."
    layers = [tap.layer for tap in targets.taps]
    return Repair(_corrected_copy(network, layers, aligned.corrections), True, reason)


def _corrected_copy(
    network: Network, layers: Sequence[str], corrections: Sequence[Correction]
) -> nn.Module:
    try:
        twin = Network(copy.deepcopy(network.given).eval())
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"adapt returns a copy, but copy.deepcopy fails on the model: {error}"
        ) from error
    for name, correction in zip(layers, corrections, strict=True):
        correction.fold(twin.layers[name])
    return twin.given
