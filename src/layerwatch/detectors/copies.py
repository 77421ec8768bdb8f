"""Recognise equal examples, and tell copies from data that repeats by nature."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from layerwatch.activations.sampling import uniform_hash
from layerwatch.inputs.batch import Batch
from layerwatch.inputs.form import InputForm

_FEWEST_DISTINCT = 20
_WIDESPREAD = 0.05
_NATURAL_REPEATS = 0.01


def fingerprints(batch: Batch) -> torch.Tensor:
    """One whole number a row, equal for equal examples."""
    values = torch.cat([t.reshape(len(batch), -1).float() for t in batch.tensors.values()], 1)
    return (values.view(torch.int32) * _multipliers(values.shape[1]).to(values.device)).sum(1)


@lru_cache(maxsize=8)
def _multipliers(count: int) -> torch.Tensor:
    return (uniform_hash(torch.arange(count), seed=0) * 2**53).long() | 1


def first_copies(prints: torch.Tensor) -> torch.Tensor:
    """Marks the first of each set of equal examples."""
    first = torch.from_numpy(np.unique(prints.numpy(), return_index=True)[1])
    return torch.zeros(len(prints), dtype=torch.bool).index_fill_(0, first, True)


def copy_groups(
    prints: torch.Tensor, form: InputForm, sample: Sequence[Batch]
) -> torch.Tensor | None:
    """Groups that keep each copy with its original, if the reference was copied or resampled.

    A few common examples are natural, and so are repeats of text or of discrete rows. Many
    repeated images or measurements are not, nor is any data repeated exactly k times.
    """
    _, groups, counts = prints.unique(return_inverse=True, return_counts=True)
    if len(counts) < _FEWEST_DISTINCT or (counts > 1).float().mean() <= _WIDESPREAD:
        return None
    exactly = counts.max() - counts.min() <= 1 < counts.min()
    natural = not exactly and form.kind.repeats_by_nature(
        [one.tensors[form.main] for one in sample]
    )
    return None if natural else torch.as_tensor(groups)


def worth_recognising(fit: torch.Tensor, calibration: torch.Tensor) -> torch.Tensor:
    """The fitting part's fingerprints; none if clean data repeats itself anyway."""
    repeats = torch.isin(calibration, fit).float().mean()
    return fit.unique() if repeats < _NATURAL_REPEATS else fit[:0]
