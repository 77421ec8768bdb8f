"""The fitted thesis method."""

from dataclasses import dataclass

import numpy as np
import torch

from layerwatch.detectors.calibration import Calibration
from layerwatch.detectors.ks_boost.trees import Trees
from layerwatch.detectors.ks_evidence import KsAggregator, ks_reference, surprise
from layerwatch.statistics.ks import KsReference, ks_p_values
from layerwatch.statistics.permutation import draw_subsets

_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class BoostedKs(KsAggregator):
    """Trees over the kept sensors' p-values. `importance` is each layer's share before pruning."""

    trees: Trees
    importance: dict[str, float]

    def p_value(self, clean: Calibration, window: torch.Tensor, draws: int, seed: int) -> float:
        # P-values are alike at all large sizes, so a third of the calibration set stands for them.
        key, reference = (
            (min(len(window), max(1, len(clean) // 3)), draws, seed),
            ks_reference(clean),
        )
        usual = clean.derived(key, lambda rows: self._odds_of_clean_windows(reference, rows, *key))
        odds = self.trees(surprise(reference.test(window))[None])
        return float(1 + (usual >= odds).sum()) / (1 + len(usual))

    def _odds_of_clean_windows(
        self, reference: KsReference, rows: torch.Tensor, size: int, draws: int, seed: int
    ) -> np.ndarray:
        """Test windows of calibration examples, which training never saw, against the rest."""
        (total, sensors), located = rows.shape, reference.locate(rows)
        windows = draw_subsets(total, size, draws, seed)[-draws:]
        distances = []
        for some in windows.split(max(1, _CELLS_AT_ONCE // (size * sensors))):
            to_all = reference.statistics(located.take(some.numpy(), axis=2))
            # The window is part of the whole, so its distance from the rest is a fixed multiple.
            distances.append(to_all.T * total / (total - size))
        return self.trees(surprise(ks_p_values(np.concatenate(distances), size, total - size)))
