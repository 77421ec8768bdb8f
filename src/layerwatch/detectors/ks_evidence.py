"""What the methods built on KS tests of single sensors share."""

import numpy as np
import torch

from layerwatch.activations.sensors import source_names
from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.method import Aggregator, Explanation
from layerwatch.statistics.ks import KsReference


def surprise(p_values: np.ndarray) -> np.ndarray:
    """Minus the decimal logarithm of p-values."""
    return np.asarray(np.abs(np.log10(p_values.clip(1e-300))), np.float32)


def ks_reference(clean: Calibration) -> KsReference:
    return clean.derived("ks", KsReference)


class KsAggregator(Aggregator):
    """An example's evidence is its sensors' values as they are."""

    def scores(self, clean: Calibration, evidence: torch.Tensor) -> torch.Tensor:
        """The mean surprise of an example's values among the clean ones."""
        below, up_to = ks_reference(clean).locate(evidence)
        tails = (1 + np.minimum(up_to, len(clean) - below)) / (1 + len(clean))
        return torch.from_numpy(surprise(2 * tails.clip(max=0.5)).mean(0))

    def explain(self, clean: Calibration, window: torch.Tensor) -> Explanation:
        """The smallest p-value in each layer, corrected for the layer's number of sensors."""
        p_values, names = ks_reference(clean).test(window), source_names(self.sensors)
        by_layer = {str(name): p_values[names == name] for name in dict.fromkeys(names)}
        return Explanation({name: float(surprise(bonferroni(p))) for name, p in by_layer.items()})


def bonferroni(p_values: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(1, p_values.min() * len(p_values)))
