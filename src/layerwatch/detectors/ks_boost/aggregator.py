"""The fitted thesis method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from layerwatch.activations.sampled_outputs import SampledOutputs
from layerwatch.activations.token_outputs import TokenOutputs
from layerwatch.detectors.ks_boost.trees import Trees
from layerwatch.detectors.ks_evidence import KsEvidence, surprise
from layerwatch.files.archive import storable
from layerwatch.statistics.ks import ks_p_values
from layerwatch.statistics.permutation import draw_subsets

_CELLS_AT_ONCE = 2**22


@storable
@dataclass(frozen=True)
class BoostedKs(KsEvidence):
    """Trees over the kept sensors' p-values. `importance` is each layer's share before pruning."""

    sensors: SampledOutputs | TokenOutputs
    trees: Trees
    importance: dict[str, float]

    def p_value(self, window: torch.Tensor, draws: int, seed: int) -> float:
        # P-values are alike at all large sizes, so a third of the calibration set stands for them.
        key = min(len(window), max(1, len(self.calibration) // 3)), draws, seed
        if key not in self._clean_odds:
            if len(self._clean_odds) >= 256:
                self._clean_odds.clear()
            self._clean_odds[key] = self._odds_of_clean_windows(*key)
        clean = self._clean_odds[key]
        odds = self.trees(surprise(self.reference.test(window))[None])
        return float(1 + (clean >= odds).sum()) / (1 + len(clean))

    @cached_property
    def _clean_odds(self) -> dict[tuple[int, int, int], np.ndarray]:
        return {}

    def _odds_of_clean_windows(self, size: int, draws: int, seed: int) -> np.ndarray:
        """Test windows of calibration examples, which training never saw, against the rest."""
        total, sensors = self.calibration.shape
        located = self.reference.locate(self.calibration)
        windows = draw_subsets(total, size, draws, seed)[-draws:]
        distances = []
        for some in windows.split(max(1, _CELLS_AT_ONCE // (size * sensors))):
            to_all = self.reference.statistics(located.take(some.numpy(), axis=2))
            # The window is part of the whole, so its distance from the rest is a fixed multiple.
            distances.append(to_all.T * total / (total - size))
        return self.trees(surprise(ks_p_values(np.concatenate(distances), size, total - size)))
