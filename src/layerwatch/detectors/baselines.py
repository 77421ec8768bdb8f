"""Published baselines: KS on scores of a classifier's output, with a Bonferroni correction."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch

from layerwatch.activations.network import Network
from layerwatch.activations.output_scores import OutputScores
from layerwatch.activations.survey import Survey
from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.ks_evidence import KsAggregator, bonferroni, ks_reference
from layerwatch.detectors.method import Layers, Readings
from layerwatch.inputs.form import InputForm
from layerwatch.statistics.permutation import count_subsets


@dataclass(frozen=True)
class BonferroniKs(KsAggregator):
    """With `equal_sizes`, a window meets only as many reference examples as it has itself."""

    equal_sizes: bool

    def p_value(self, clean: Calibration, window: torch.Tensor, draws: int, seed: int) -> float:
        if self.equal_sizes:
            order = torch.randperm(len(clean), generator=torch.Generator().manual_seed(0))
            clean = Calibration(clean.evidence[order[: len(window)]])
        reference = ks_reference(clean)
        # The asymptotic p-value falls to 0, which a tiny window can never justify.
        smallest = 2 / count_subsets(reference.size + len(window), len(window), 10**300)
        return float(bonferroni(reference.test(window).clip(smallest)))


@dataclass(frozen=True)
class Baseline:
    learns: ClassVar[bool] = False

    name: str
    score: str
    equal_sizes: bool = False

    @property
    def reads(self) -> str:
        return "odin" if self.score == "odin" else "logits"

    def corruptions(self, form: InputForm, has_anomalies: bool) -> list[str]:
        return []

    def examples_per_corruption(self, form: InputForm, reference_size: int) -> int:
        return 0

    def plan_sensors(
        self, network: Network, form: InputForm, found: Survey, layers: Layers, seed: int
    ) -> OutputScores:
        scores = ("odin",) if self.score == "odin" else ("softmax", "msp", "max_logit")
        return OutputScores.plan(network, form, found, scores)

    def filter_sensors(self, readings: Readings[OutputScores], seed: int) -> torch.Tensor:
        return readings.sensors.columns(self.score)

    def fit_aggregator(
        self, readings: Readings[OutputScores], kept: torch.Tensor, seed: int
    ) -> BonferroniKs:
        return BonferroniKs(replace(readings.sensors, scores=(self.score,)), kept, self.equal_sizes)
