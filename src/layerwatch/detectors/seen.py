"""Recognise the examples that a detector was fitted on, should a window repeat them.

They score better than fresh clean data, so testing the reference itself would look like a shift.
"""

from functools import lru_cache

import numpy as np
import torch

from layerwatch.activations.batch import Batch
from layerwatch.activations.sampling import lottery

_NATURAL_REPEATS = 0.01


def fingerprints(batch: Batch) -> torch.Tensor:
    """One whole number a row, equal for equal examples."""
    values = torch.cat([t.reshape(len(batch), -1).float() for t in batch.tensors.values()], 1)
    return (values.view(torch.int32) * _multipliers(values.shape[1])).sum(1)


@lru_cache(maxsize=8)
def _multipliers(count: int) -> torch.Tensor:
    return (lottery(torch.arange(count), seed=0) * 2**53).long() | 1


def worth_recognising(fit: torch.Tensor, calibration: torch.Tensor) -> torch.Tensor:
    """The fitting part's fingerprints; none if clean data repeats itself anyway."""
    repeats = torch.isin(calibration, fit).float().mean()
    return fit.unique() if repeats < _NATURAL_REPEATS else fit[:0]


def replace_seen(
    evidence: torch.Tensor, prints: torch.Tensor, seen: torch.Tensor, calibration: torch.Tensor
) -> torch.Tensor:
    """Let a calibration example stand in for each seen one. Further copies do count."""
    first = torch.from_numpy(np.unique(prints.numpy(), return_index=True)[1])
    rows = first[torch.isin(prints[first], seen)]
    stand_ins = torch.linspace(0, len(calibration) - 1, len(rows)).long()
    return evidence.index_copy(0, rows, calibration[stand_ins])
