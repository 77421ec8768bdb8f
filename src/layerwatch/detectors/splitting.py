"""Decide, once a reference has been read, what belongs together and so stays on one side."""

from dataclasses import dataclass

import numpy as np
import torch

from layerwatch.detectors.groups import for_fitting
from layerwatch.statistics.dependence import Axes, run_length

# A reference that is sorted, as by class or by source, has up to so many joints.
_JOINTS = 15
_RUNS_A_CYCLE, _MOST_CYCLES = 100, 4


@dataclass(frozen=True)
class Split:
    """Parts a reference of `size` rows by its groups, in long stretches, or else row by row."""

    size: int
    seed: int
    groups: torch.Tensor | None
    run_length: float

    def for_fitting(self, rows: torch.Tensor) -> torch.Tensor:
        """Two fifths. A run that was on both sides would make calibration look too familiar."""
        if self.groups is not None or self.run_length == 1:
            return for_fitting(rows, self.groups, self.seed)
        cycles = min(_MOST_CYCLES, max(1, int(self.size / self.run_length / _RUNS_A_CYCLE)))
        return rows * 5 * cycles // self.size % 5 < 2


def first_copies(prints: torch.Tensor) -> torch.Tensor:
    """Marks the first of each set of equal examples."""
    first = torch.from_numpy(np.unique(prints.numpy(), return_index=True)[1])
    return torch.zeros(len(prints), dtype=torch.bool).index_fill_(0, first, True)


def reference_run_length(values: torch.Tensor, softmax: slice | None) -> float:
    """From the sensors of examples in their order."""
    answers = values[:, softmax].argmax(1) if softmax else None
    return run_length(Axes.of(values)(values), _JOINTS, answers)
