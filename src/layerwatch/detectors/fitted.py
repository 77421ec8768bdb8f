"""All that a saved detector holds."""

from dataclasses import dataclass
from typing import Any

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.identity import Identity
from layerwatch.activations.network import Network
from layerwatch.activations.outputs import require_meaning
from layerwatch.activations.text import StoredTokenizer
from layerwatch.detectors.accuracy.estimator import Estimator
from layerwatch.detectors.accuracy.fitting import fit_estimator
from layerwatch.detectors.adaptation.targets import Targets
from layerwatch.detectors.balance import ClassBalance
from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.cautions import Levels, example_levels
from layerwatch.detectors.changes.profile import Profile
from layerwatch.detectors.effect import EffectScale
from layerwatch.detectors.method import Aggregator, Method, Readings
from layerwatch.errors import InputError, unknown
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.form import KINDS, InputForm
from layerwatch.inputs.layout import Layout

SMALLEST_ALPHA = 0.001


@dataclass(frozen=True)
class Settings:
    method: Method
    alpha: float = 0.05
    seed: int = 0
    layers: list[str] | None = None
    batch_size: int | None = None
    kind: str | None = None
    output: str | None = None
    has_forward: bool = False
    has_processor: bool = False
    autocast: str | None = None

    def __post_init__(self) -> None:
        require_meaning(self.output)
        if self.kind is not None and self.kind not in KINDS:
            raise unknown("kind", self.kind, KINDS)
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


@dataclass(frozen=True)
class FittedDetector:
    """`model` is what pages call the network, or None if the data was given alone.

    `preparation` says how files became its inputs, and `layout` how a table did.
    """

    settings: Settings
    model: str | None
    identity: Identity
    form: InputForm
    aggregator: Aggregator
    calibration: Calibration
    effect_scale: EffectScale
    tokenizer: StoredTokenizer | None
    preparation: Preparation | None
    accuracy: Estimator | None
    levels: Levels | None
    targets: Targets | None
    balance: ClassBalance | None
    profile: Profile | None
    layout: Layout | None = None

    @classmethod
    def assemble(
        cls, settings: Settings, network: Network, readings: Readings[Any], aggregator: Aggregator
    ) -> FittedDetector:
        """Calibrate a fitted method, and add what explains its verdicts."""
        values, rows = readings.calibration[:, aggregator.columns], readings.rows["calibration"]
        scale = EffectScale.fit(
            aggregator.sensors, values, not network.name and readings.form.kind.has_columns
        )
        levels = Levels.of(example_levels(readings.form, aggregator.sensors, values))
        if not settings.method.learns:
            values = torch.cat([readings.fit[:, aggregator.columns], values])
            rows = torch.cat([readings.rows["fit"], rows])
        evidence = torch.cat([aggregator.describe(part).evidence for part in values.split(2048)])
        groups = None if readings.groups is None else readings.groups[rows]
        fitted = (
            settings,
            network.name,
            Identity.of(network),
            readings.form,
            aggregator,
            Calibration(evidence, groups, readings.seen, readings.run_length, readings.repeats),
        )
        targets, balance = readings.targets, None
        if targets and targets.confidence:
            answers = readings.sensors.answers(torch.cat([readings.fit, readings.calibration]))
            balance = ClassBalance.fit(answers, readings.sensors.classes, readings.class_names)
        return cls(
            *fitted,
            effect_scale=scale,
            tokenizer=StoredTokenizer.of(network.tokenizer),
            preparation=readings.preparation,
            accuracy=fit_estimator(readings, aggregator, settings.seed),
            levels=levels,
            targets=targets,
            balance=balance,
            profile=readings.profile,
        )

    def reduce(self, values: torch.Tensor) -> dict[str, torch.Tensor]:
        """Reduce sensors to `evidence` of a shift, and to signs of each answer's `correctness`.

        A classifier's `likeliest` classes and each example's `cluster` follow, if they are needed.
        """
        described, sensors = self.aggregator.describe(values), self.aggregator.sensors
        found = {"evidence": described.evidence, "correctness": values[:, :0]}
        if not isinstance(sensors, ChannelSummaries):
            return found
        if self.accuracy:
            found["correctness"] = self.accuracy.examine(sensors, values, described)
        if self.accuracy and self.targets:
            found["cluster"] = self.targets.memberships(sensors, values).argmax(1)
        return found | ({"likeliest": sensors.answers(values).packed()} if self.balance else {})

    def remoteness(self, evidence: torch.Tensor) -> float:
        """How far the layers' mean distances have moved, in deviations of clean examples."""
        clean, own = map(self.aggregator.layer_distances, (self.calibration.evidence, evidence))
        moves = (own.mean(0) - clean.mean(0)).abs() / (clean.std(0) + 1e-3)
        return float(moves.mean().nan_to_num())

    def scores(self, evidence: torch.Tensor) -> torch.Tensor:
        return self.aggregator.scores(self.calibration, evidence)

    def p_value(
        self, evidence: torch.Tensor, draws: int, groups: torch.Tensor | None = None
    ) -> float:
        clean, units, _ = self.calibration.units(
            evidence, groups, None, self.aggregator.follows_runs
        )
        return self.aggregator.p_value(clean, units, draws, self.settings.seed)
