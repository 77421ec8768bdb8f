"""All that a saved detector holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from layerwatch.activations.form import InputForm
from layerwatch.activations.identity import Identity
from layerwatch.activations.network import Network
from layerwatch.activations.text import StoredTokenizer
from layerwatch.detectors.accuracy.estimator import AccuracyEstimator
from layerwatch.detectors.accuracy.fitting import fit_estimator
from layerwatch.detectors.cautions import Usual, marks
from layerwatch.detectors.default.aggregator import PermutationTest
from layerwatch.detectors.effect import EffectScale
from layerwatch.detectors.method import Aggregator, Method, Readings
from layerwatch.errors import InputError
from layerwatch.files.archive import storable
from layerwatch.files.preparation import Preparation

SMALLEST_ALPHA = 0.001


@storable
@dataclass(frozen=True)
class Settings:
    method: Method
    alpha: float = 0.05
    seed: int = 0
    layers: list[str] | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if not SMALLEST_ALPHA <= self.alpha < 1:
            raise InputError(
                f"alpha is a probability from {SMALLEST_ALPHA} to below 1, not {self.alpha}. "
                "For 5 percent, write 0.05."
            )
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be from 0 to 2**32 - 1, not {self.seed}.")
        if self.layers == []:
            raise InputError("layers is empty. Name some, or pass None to have them chosen.")
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {self.batch_size}.")


@storable
@dataclass(frozen=True)
class FittedDetector:
    """`preparation` says how files became its inputs, if they came from files."""

    settings: Settings
    identity: Identity
    form: InputForm
    aggregator: Aggregator
    effect_scale: EffectScale
    seen: torch.Tensor
    tokenizer: StoredTokenizer | None
    preparation: Preparation | None = None
    accuracy: AccuracyEstimator | None = None
    usual: Usual | None = None

    @classmethod
    def assemble(
        cls,
        settings: Settings,
        network: Network,
        readings: Readings,
        aggregator: Aggregator,
        numberings: Sequence[torch.Tensor] = (),
    ) -> "FittedDetector":
        calibration = readings.calibration[:, aggregator.columns]
        scale = EffectScale.fit(aggregator.sensors, calibration)
        usual = Usual.of(marks(readings.form, aggregator.sensors, calibration))
        tokenizer = StoredTokenizer.of(network.encoder.tokenizer) if network.encoder else None
        identity = Identity.of(network)
        accuracy = fit_estimator(readings, aggregator, numberings, settings.seed)
        parts = identity, readings.form, aggregator, scale, readings.seen, tokenizer
        return cls(settings, *parts, accuracy=accuracy, usual=usual)

    def judge(self, values: torch.Tensor) -> dict[str, torch.Tensor]:
        """Reduce sensors to `evidence` of a shift, and to signs that each answer is `right`."""
        if self.accuracy is None:
            return {"evidence": self.aggregator.evidence(values), "right": values[:, :0]}
        assert isinstance(self.aggregator, PermutationTest)
        features, evidence = self.aggregator.scorer.describe(values)
        return {"evidence": evidence, "right": self.accuracy.examine(values, features, evidence)}
