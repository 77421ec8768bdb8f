"""What the methods built on KS tests of single sensors share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from layerwatch.activations.sensors import Sensors, source_names
from layerwatch.detectors.method import Explanation
from layerwatch.statistics.ks import KsReference


def surprise(p_values: np.ndarray) -> np.ndarray:
    """Minus the decimal logarithm of p-values."""
    return np.asarray(np.abs(np.log10(p_values.clip(1e-300))), np.float32)


@dataclass(frozen=True)
class KsEvidence:
    """An example's evidence is its sensors' values as they are."""

    sensors: Sensors
    columns: torch.Tensor
    calibration: torch.Tensor
    groups: torch.Tensor | None

    @cached_property
    def reference(self) -> KsReference:
        return KsReference(self.calibration)

    def evidence(self, values: torch.Tensor) -> torch.Tensor:
        return values

    def scores(self, evidence: torch.Tensor) -> torch.Tensor:
        """The mean surprise of an example's values among the clean ones."""
        below, up_to = self.reference.locate(evidence)
        tails = (1 + np.minimum(up_to, self.reference.size - below)) / (1 + self.reference.size)
        return torch.from_numpy(surprise(2 * tails.clip(max=0.5)).mean(0))

    def explain(self, window: torch.Tensor) -> Explanation:
        """The smallest p-value in each layer, corrected for the layer's number of sensors."""
        p_values = self.reference.test(window)
        names = source_names(self.sensors)
        by_layer = {str(name): p_values[names == name] for name in dict.fromkeys(names)}
        return Explanation({name: float(surprise(bonferroni(p))) for name, p in by_layer.items()})


def bonferroni(p_values: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(1, p_values.min() * len(p_values)))
