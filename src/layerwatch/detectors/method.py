"""The interface of a detection method."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch

from layerwatch.activations.form import InputForm
from layerwatch.activations.network import Network
from layerwatch.activations.sensors import Sensors
from layerwatch.activations.survey import Survey
from layerwatch.files.archive import storable

ANOMALIES = "anomalies"  # The user's own, among the corruptions' names.


@storable
@dataclass(frozen=True)
class Readings:
    """Sensor values, one row an example. Nothing fitted may see `calibration`."""

    form: InputForm
    sensors: Sensors
    fit: torch.Tensor
    calibration: torch.Tensor
    corrupted: dict[str, torch.Tensor]
    fit_groups: torch.Tensor | None = None
    calibration_groups: torch.Tensor | None = None
    seen: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    # The reference's row behind each row of `fit`, of `calibration` and of each corruption.
    rows: dict[str, torch.Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Explanation:
    """Evidence by source of sensors, and the corruption that the window is like."""

    sources: dict[str, float]
    resembles: str | None = None


class Aggregator(Protocol):
    """A fitted method. It is a dataclass, so that its `calibration` can be replaced."""

    @property
    def sensors(self) -> Sensors:
        """What to read from new data."""

    @property
    def columns(self) -> torch.Tensor:
        """Where those sensors were among the readings' columns."""

    @property
    def calibration(self) -> torch.Tensor:
        """The evidence of clean examples, which windows are compared with."""

    @property
    def groups(self) -> torch.Tensor | None:
        """The group of each calibration example."""

    def evidence(self, values: torch.Tensor) -> torch.Tensor:
        """Reduce each example's sensors to what the test needs."""

    def scores(self, evidence: torch.Tensor) -> torch.Tensor:
        """How suspect each example is."""

    def p_value(self, window: torch.Tensor, draws: int, seed: int) -> float:
        """Test a window's evidence against `draws` random clean windows."""

    def explain(self, window: torch.Tensor) -> Explanation: ...


class Method(Protocol):
    """A method's settings: a frozen dataclass, which the stages ask what to do."""

    @property
    def name(self) -> str: ...

    @property
    def reads(self) -> str:
        """Methods that read the same sensors and counts of corruptions share this name."""

    def corruptions(self, form: InputForm, has_anomalies: bool) -> list[str]:
        """The corruptions to train on."""

    def examples_per_corruption(self, form: InputForm, reference_size: int) -> int: ...

    def plan_sensors(
        self,
        network: Network,
        form: InputForm,
        found: Survey,
        layers: Sequence[str] | None,
        seed: int,
    ) -> Sensors: ...

    def filter_sensors(self, readings: Readings, seed: int) -> torch.Tensor:
        """The ascending columns worth keeping."""

    def fit_aggregator(self, readings: Readings, kept: torch.Tensor, seed: int) -> Aggregator: ...
