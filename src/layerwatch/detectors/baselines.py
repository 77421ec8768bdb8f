"""Published baselines: KS on scores of a classifier's output, with a Bonferroni correction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from layerwatch.activations.form import InputForm
from layerwatch.activations.network import Network
from layerwatch.activations.output_scores import OutputScores
from layerwatch.activations.survey import Survey
from layerwatch.detectors.ks_evidence import KsEvidence, bonferroni
from layerwatch.detectors.method import Readings
from layerwatch.files.archive import storable
from layerwatch.statistics.ks import KsReference
from layerwatch.statistics.permutation import count_subsets


@storable
@dataclass(frozen=True)
class BonferroniKs(KsEvidence):
    """With `equal_sizes`, a window meets only as many reference examples as it has itself."""

    equal_sizes: bool

    @cached_property
    def _order(self) -> torch.Tensor:
        return torch.randperm(len(self.calibration), generator=torch.Generator().manual_seed(0))

    def p_value(self, window: torch.Tensor, draws: int, seed: int) -> float:
        reference = self.reference
        if self.equal_sizes:
            reference = KsReference(self.calibration[self._order[: len(window)]])
        # The asymptotic p-value falls to 0, which a tiny window can never justify.
        smallest = 2 / count_subsets(reference.size + len(window), len(window), 10**300)
        return float(bonferroni(reference.test(window).clip(smallest)))


@storable
@dataclass(frozen=True)
class Baseline:
    """It learns nothing, so the whole reference calibrates it."""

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
        self,
        network: Network,
        form: InputForm,
        found: Survey,
        layers: Sequence[str] | None,
        seed: int,
    ) -> OutputScores:
        scores = ("odin",) if self.score == "odin" else ("softmax", "msp", "max_logit")
        return OutputScores.plan(network, form, found, scores)

    def filter_sensors(self, readings: Readings, seed: int) -> torch.Tensor:
        assert isinstance(readings.sensors, OutputScores)
        return readings.sensors.columns(self.score)

    def fit_aggregator(self, readings: Readings, kept: torch.Tensor, seed: int) -> BonferroniKs:
        assert isinstance(readings.sensors, OutputScores)
        groups = [g for g in (readings.fit_groups, readings.calibration_groups) if g is not None]
        return BonferroniKs(
            replace(readings.sensors, scores=(self.score,)),
            kept,
            torch.cat([readings.fit, readings.calibration])[:, kept],
            torch.cat(groups) if groups else None,
            self.equal_sizes,
        )
