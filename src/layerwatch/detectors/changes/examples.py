"""Choose ordinary examples to show, and group the suspect ones by their likeness."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from layerwatch.detectors.default.whitening import soften, standard_scale
from layerwatch.inputs.batch import Batch

_ORDINARY, _CANDIDATES = 6, 200
_LARGEST_SIDE = 256
_ALIKE = 0.35  # As a mean cosine.


def ordinary_examples(
    inputs: Sequence[Batch], rows: torch.Tensor, values: torch.Tensor
) -> list[Batch]:
    """From all over the nearer half of the `inputs`, by the sensors' `values` of these `rows`."""
    known = torch.isin(rows, torch.cat([batch.rows for batch in inputs])).nonzero()[:, 0]
    if not len(known := known[:: 1 + len(known) // _CANDIDATES]):
        return []
    mean, scale = standard_scale(values[known], same_units=False)
    distances = ((values[known] - mean) / scale).abs().mean(1)
    near = rows[known[distances <= distances.median()]]
    wanted = near[:: max(1, len(near) // _ORDINARY)][:_ORDINARY]
    found = (
        batch.take(batch.rows == row) for row in wanted for batch in inputs if row in batch.rows
    )
    return list(found)


def thumbnail[T](preview: T) -> T | np.ndarray:
    """A picture small enough to store; anything else as it is."""
    if not isinstance(preview, np.ndarray) or max(preview.shape) <= _LARGEST_SIDE:
        return preview
    size = [max(1, side * _LARGEST_SIDE // max(preview.shape)) for side in preview.shape[:2]]
    planes = torch.from_numpy(preview).permute(2, 0, 1).float()
    return (
        functional.adaptive_avg_pool2d(planes, (size[0], size[1])).byte().permute(1, 2, 0).numpy()
    )


def likeness_groups(evidence: torch.Tensor, clean: tuple[torch.Tensor, torch.Tensor]) -> list[int]:
    """A number from 0 for each row. Rows that leave the `clean` mean in one direction share one."""
    directions = functional.normalize(soften((evidence - clean[0]) / clean[1], 4))
    cosines, found = directions @ directions.T, list[int]()
    for row in range(len(evidence)):
        earlier = torch.tensor(found, dtype=torch.long)
        means = earlier.bincount(cosines[row, :row]) / earlier.bincount()
        found.append(int(means.argmax()) if row and means.max() > _ALIKE else len(means))
    return found
