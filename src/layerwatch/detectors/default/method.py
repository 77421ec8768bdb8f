"""Fit the default method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import ANSWERS, CLASSES, INPUT, runs_of
from layerwatch.activations.survey import Survey
from layerwatch.detectors.default.aggregator import PermutationTest
from layerwatch.detectors.default.directions import Directions
from layerwatch.detectors.default.novelty import Novelty
from layerwatch.detectors.default.recognizer import Recognizer
from layerwatch.detectors.default.resemblance import Signatures
from layerwatch.detectors.default.scorer import Scorer
from layerwatch.detectors.default.whitening import Whitening
from layerwatch.detectors.method import ANOMALIES, Layers, Readings
from layerwatch.errors import InputError, unknown
from layerwatch.inputs.form import KINDS, InputForm, cells_in
from layerwatch.inputs.kind import Kind
from layerwatch.statistics.histograms import Bins

# The loss of a rarer class takes too many examples to show.
_COMMON_SHARE = 0.025
_MOST_BINNED = 256


@dataclass(frozen=True)
class Default:
    """The default method. Its settings serve studies: each one takes a part of it away.

    Attributes:
        leave_out: Corruptions that the recognizer is not trained on.
        input_summaries: Whether to read the input itself, beside the network's layers.
        without_statistics: Statistics that get no share of alpha.
    """

    name: ClassVar[str] = "default"
    reads: ClassVar[str] = "channels"
    learns: ClassVar[bool] = True

    leave_out: Sequence[str] = ()
    input_summaries: bool = True
    without_statistics: Sequence[str] = ()

    def __post_init__(self) -> None:
        known = dict.fromkeys(name for kind in KINDS.values() for name in kind.weights)
        if odd := set(self.without_statistics) - known.keys():
            raise unknown("statistic", min(odd), known)
        if Kind.weights.keys() <= set(self.without_statistics):
            raise InputError("without_statistics leaves no statistic to test with.")

    def corruptions(self, form: InputForm, has_anomalies: bool) -> list[str]:
        left_out = form.corruptions(self.leave_out)
        names = [name for name in form.kind.suitable_corruptions() if name not in left_out]
        return [*names, ANOMALIES] if has_anomalies else names

    def examples_per_corruption(self, form: InputForm, reference_size: int) -> int:
        count = math.ceil(4 * reference_size / len(form.kind.suitable_corruptions()))
        return min(form.kind.most_corrupted, count)

    def plan_sensors(
        self, network: Network, form: InputForm, found: Survey, layers: Layers, seed: int
    ) -> ChannelSummaries:
        return ChannelSummaries.plan(network, form, found, layers)

    def filter_sensors(self, readings: Readings[ChannelSummaries], seed: int) -> torch.Tensor:
        """Keep every channel: one that is silent on clean data says the most when it wakes."""
        first = 0 if self.input_summaries else dict(readings.sensors.sources)[INPUT]
        return torch.arange(first, readings.fit.shape[1])

    def fit_aggregator(
        self, readings: Readings[ChannelSummaries], kept: torch.Tensor, seed: int
    ) -> PermutationTest:
        sensors = (
            readings.sensors if self.input_summaries else replace(readings.sensors, input_width=0)
        )
        clean, *corrupted = (
            one[:, int(kept[0]) :] for one in (readings.fit, *readings.corrupted.values())
        )
        whitenings = {
            name: Whitening.fit(clean[:, run], same_units=name != INPUT)
            for name, run in runs_of(sensors.sources).items()
            if name != ANSWERS
        }
        scorer, signatures = Scorer(whitenings, None, None, []), None
        if corrupted:
            described = [scorer.describe(sensors, part) for part in (clean, *corrupted)]
            examples = [one.features for one in described]
            signatures = Signatures.fit([scorer.columns.means(one.evidence) for one in described])
            scorer = replace(
                scorer, recognizer=Recognizer.fit(list(readings.corrupted), examples, seed)
            )
            if "direction_mean" in readings.form.kind.weights:
                scorer = replace(scorer, directions=Directions.fit(examples[0]))
        balance = sensors.outputs(clean).mean(0) * (CLASSES in whitenings)
        common = (balance >= _COMMON_SHARE).nonzero()[:, 0].tolist()
        novelty = Novelty.fit(sensors, clean, readings.form.kind.novelty_lead)
        scorer = replace(scorer, novelty=novelty, common_classes=common)
        form, width = readings.form, sensors.input_width
        if form.kind.has_columns and 0 < width - form.nullable <= _MOST_BINNED:
            bins = Bins.fit(cells_in(clean[:, :width], form.nullable))
            scorer = replace(scorer, cells=bins, nullable=form.nullable)
        shares = form.kind.weights
        weights = {name: shares[name] for name in shares if name not in self.without_statistics}
        return PermutationTest(sensors, kept, scorer, weights, signatures)
