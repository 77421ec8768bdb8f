"""Fit the default method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch

from layerwatch.activations.channel_summaries import INPUT, ChannelSummaries
from layerwatch.activations.form import InputForm
from layerwatch.activations.network import Network
from layerwatch.activations.survey import Survey
from layerwatch.corruptions.bank import corruption_names
from layerwatch.detectors.default.aggregator import PermutationTest
from layerwatch.detectors.default.recognizer import Recognizer
from layerwatch.detectors.default.scorer import Scorer
from layerwatch.detectors.default.whitening import Whitening
from layerwatch.detectors.default.window_statistics import TEXT_WEIGHTS, WEIGHTS
from layerwatch.detectors.method import ANOMALIES, Readings
from layerwatch.errors import InputError, unknown
from layerwatch.files.archive import storable

_ROWS_AT_ONCE = 2048


@storable
@dataclass(frozen=True)
class Default:
    """The settings serve studies: each one takes a part of the method away."""

    name: ClassVar[str] = "default"
    reads: ClassVar[str] = "channels"

    leave_out: Sequence[str] = ()
    input_summaries: bool = True
    without_statistics: Sequence[str] = ()

    def __post_init__(self) -> None:
        for statistic in self.without_statistics:
            if statistic not in TEXT_WEIGHTS:
                raise unknown("statistic", statistic, TEXT_WEIGHTS)
        if WEIGHTS.keys() <= set(self.without_statistics):
            raise InputError("without_statistics leaves no statistic to test with.")

    def corruptions(self, form: InputForm, has_anomalies: bool) -> list[str]:
        left_out = corruption_names(form, self.leave_out)
        names = [name for name in corruption_names(form) if name not in left_out]
        return [*names, ANOMALIES] if has_anomalies else names

    def examples_per_corruption(self, form: InputForm, reference_size: int) -> int:
        most = 500 if form.kind == "tokens" else 2000
        return min(most, math.ceil(4 * reference_size / len(corruption_names(form))))

    def plan_sensors(
        self,
        network: Network,
        form: InputForm,
        found: Survey,
        layers: Sequence[str] | None,
        seed: int,
    ) -> ChannelSummaries:
        return ChannelSummaries.plan(network, form, found, layers)

    def filter_sensors(self, readings: Readings, seed: int) -> torch.Tensor:
        """Keep every channel: one that is silent on clean data says the most when it wakes."""
        first = 0 if self.input_summaries else dict(readings.sensors.sources)[INPUT]
        return torch.arange(first, readings.fit.shape[1])

    def fit_aggregator(self, readings: Readings, kept: torch.Tensor, seed: int) -> PermutationTest:
        assert isinstance(readings.sensors, ChannelSummaries)
        sensors = readings.sensors
        if not self.input_summaries:
            sensors = replace(sensors, input_width=0)
        first = int(kept[0])
        runs = readings.fit[:, first:].split([width for _, width in sensors.sources], 1)
        whitenings = {
            name: Whitening.fit(run, same_units=name != INPUT)
            for (name, _), run in zip(sensors.sources, runs, strict=True)
        }
        scorer = Scorer(whitenings, None)
        if readings.corrupted:
            parts = (readings.fit, *readings.corrupted.values())
            examples = [scorer.features(part[:, first:]) for part in parts]
            scorer = Scorer(whitenings, Recognizer.fit(list(readings.corrupted), examples, seed))
        chunks = readings.calibration[:, first:].split(_ROWS_AT_ONCE)
        weights = TEXT_WEIGHTS if readings.form.kind == "tokens" else WEIGHTS
        return PermutationTest(
            sensors,
            kept,
            torch.cat([scorer.evidence(chunk) for chunk in chunks]),
            readings.calibration_groups,
            scorer,
            {name: share for name, share in weights.items() if name not in self.without_statistics},
        )
