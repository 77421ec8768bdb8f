"""The interface of a detection method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import torch

from layerwatch.activations.channel_summaries import ChannelSummaries
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import Sensors
from layerwatch.activations.survey import Survey
from layerwatch.detectors.adaptation.targets import Targets
from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.changes.profile import Profile
from layerwatch.detectors.repeats import RepeatRates
from layerwatch.files.preparation import Preparation
from layerwatch.inputs.form import InputForm
from layerwatch.statistics.sequential import Bet

ANOMALIES = "anomalies"  # The user's own, among the corruptions' names.
NEW_CONTENT = "new content"  # What undamaged examples of unknown things resemble.

Layers = Sequence[str] | None


@dataclass(frozen=True)
class Readings[S: Sensors]:
    """Sensor values, one row an example. Nothing fitted may see `calibration`.

    `rows` has the reference's row behind each row of `fit`, of `calibration` and of each
    corruption. `groups` and the labels' `truth` are by those rows.
    """

    form: InputForm
    sensors: S
    fit: torch.Tensor
    calibration: torch.Tensor
    corrupted: dict[str, torch.Tensor]
    rows: dict[str, torch.Tensor] = field(default_factory=dict)
    groups: torch.Tensor | None = None
    seen: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    run_length: float = 1.0
    repeats: RepeatRates = field(default_factory=RepeatRates)
    truth: torch.Tensor | None = None
    preparation: Preparation | None = None
    class_names: list[str] | None = None
    targets: Targets | None = None
    profile: Profile | None = None


class Explanation(NamedTuple):
    """Minus log10 of a p-value for each source of sensors, and the corruption that is alike."""

    sources: dict[str, float]
    resembles: str | None = None


class Description(NamedTuple):
    """Examples' `evidence`, and what an estimate of accuracy can learn their classes from.

    `damage` has a few bounded signs that an example is unusual in any way.
    """

    evidence: torch.Tensor
    features: torch.Tensor
    layer_features: torch.Tensor
    layer_distances: torch.Tensor
    damage: torch.Tensor


@dataclass(frozen=True)
class Aggregator(ABC):
    """A fitted method. It reads `sensors`, which were at `columns` among the readings."""

    # Whether `p_value` uses the calibration's resampler. Published methods are left as published.
    follows_runs: ClassVar[bool] = False

    sensors: Sensors
    columns: torch.Tensor

    def describe(self, values: torch.Tensor) -> Description:
        """Reduce each example's sensors to what the test needs."""
        return Description(values, values, values, values[:, :0], values[:, :0])

    def layer_distances(self, evidence: torch.Tensor) -> torch.Tensor:
        """Those columns of the evidence."""
        return evidence[:, :0]

    @abstractmethod
    def scores(self, clean: Calibration, evidence: torch.Tensor) -> torch.Tensor:
        """How suspect each example is."""

    def novelty(
        self, clean: Calibration, evidence: torch.Tensor, scores: torch.Tensor
    ) -> torch.Tensor:
        """What takes the place of `scores` in a window of new content, on the same scale."""
        return scores

    @abstractmethod
    def p_value(self, clean: Calibration, window: torch.Tensor, draws: int, seed: int) -> float:
        """Test a window's evidence against `draws` random clean windows."""

    @abstractmethod
    def explain(self, clean: Calibration, window: torch.Tensor) -> Explanation: ...

    def for_streams(self) -> tuple[ChannelSummaries, list[Bet]] | None:
        """Sensors that hooks can read, and bets on the evidence; None if it cannot watch."""
        return None


class Method(Protocol):
    """A method's settings: a frozen dataclass, which the stages ask what to do."""

    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> str:
        """Methods that read the same sensors and counts of corruptions share this name."""

    @property
    def learns(self) -> bool:
        """If it does not, the whole reference calibrates it."""

    def corruptions(self, form: InputForm, has_anomalies: bool) -> list[str]:
        """The corruptions to train on."""

    def examples_per_corruption(self, form: InputForm, reference_size: int) -> int: ...

    def plan_sensors(
        self, network: Network, form: InputForm, found: Survey, layers: Layers, seed: int
    ) -> Sensors: ...

    def filter_sensors(self, readings: Readings[Any], seed: int) -> torch.Tensor:
        """The ascending columns worth keeping."""

    def fit_aggregator(
        self, readings: Readings[Any], kept: torch.Tensor, seed: int
    ) -> Aggregator: ...
