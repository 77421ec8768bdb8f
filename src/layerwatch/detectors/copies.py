"""Tell a reference that was copied or resampled from data that repeats by nature."""

from collections.abc import Sequence

import torch

from layerwatch.activations.batch import Batch, join
from layerwatch.activations.form import InputForm
from layerwatch.errors import InputError

_FEWEST_DISTINCT = 20
_WIDESPREAD = 0.05
_CONTINUOUS = 0.9


class CopiedExamples(InputError):
    """Copies would leak from fitting into calibration. `groups` puts each with its original."""

    def __init__(self, groups: torch.Tensor) -> None:
        repeated = int((groups.bincount()[groups] > 1).nonzero()[0])
        first, second = (groups == groups[repeated]).nonzero()[:2, 0].tolist()
        super().__init__(
            f"The reference repeats its examples: {int(groups.max()) + 1} of {len(groups)} are "
            f"distinct, and row {second} equals row {first}. Remove the copies, or pass groups=."
        )
        self.groups = groups


def refuse_copies(prints: torch.Tensor, form: InputForm, sample: Sequence[Batch]) -> None:
    """A few common examples are natural, and so are repeats of text or of discrete rows.

    Many repeated images or measurements are not, nor is any data repeated exactly k times.
    """
    _, groups, counts = prints.unique(return_inverse=True, return_counts=True)
    if len(counts) < _FEWEST_DISTINCT or (counts > 1).float().mean() <= _WIDESPREAD:
        return
    if counts.max() - counts.min() <= 1 < counts.min() or _is_continuous(form, sample):
        raise CopiedExamples(groups)


def _is_continuous(form: InputForm, sample: Sequence[Batch]) -> bool:
    if form.kind != "table":
        return form.kind != "tokens"
    rows = join(sample).tensors[form.main].float()
    rows = rows.reshape(len(rows), -1).unique(dim=0)
    return rows.shape[1] > 1 and max(len(one.unique()) for one in rows.T) >= _CONTINUOUS * len(rows)
