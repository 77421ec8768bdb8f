"""Corruptions of tables and signals, with values in standard deviations from the mean."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from layerwatch.corruptions.draws import Draws


def standardised(clean: Sequence[torch.Tensor], columns: int) -> Callable[..., torch.Tensor]:
    """Applies corruptions on the scale of each of so many columns. Codes and counts stay valid."""
    values = torch.cat([batch.float().reshape(-1, columns) for batch in clean])
    deviation, mean = torch.std_mean(values, 0, correction=0)
    deviation, whole = deviation.where(deviation > 0, 1), (values == values.round()).all(0)
    known = values[:, whole].T.sort().values.contiguous()

    def corrupt(corruption: Any, inputs: torch.Tensor, _: Any, draws: Draws) -> torch.Tensor:
        rows = inputs.reshape(-1, columns) if columns > 1 or inputs.ndim == 1 else inputs
        changed = corruption((rows.float() - mean) / deviation, draws) * deviation + mean
        cells: torch.Tensor = changed.reshape(-1, columns)
        cells[:, whole] = _nearest(known, cells[:, whole].T.contiguous()).T
        return cells.reshape(inputs.shape)

    return corrupt


def _nearest(known: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """For each value, the closest one in its sorted row of `known`."""
    after = torch.searchsorted(known, values)
    low, high = (known.gather(1, at.clamp(0, known.shape[1] - 1)) for at in (after - 1, after))
    return torch.where(values - low < high - values, low, high)


def _some(values: torch.Tensor, draws: Draws, most: float) -> torch.Tensor:
    """Mark a random share of each example's entries, and at least one."""
    tickets = draws.uniform(*values.shape)
    lowest = tickets.amin(tuple(range(1, values.ndim)), keepdim=True)
    return tickets <= draws.strength(values, 0.05, most).maximum(lowest)


def noise(values: torch.Tensor, draws: Draws) -> torch.Tensor:
    return values + draws.normal(*values.shape) * draws.strength(values, 0.05, 2)


def feature_swap(values: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Some entries taken from another example, which keeps each entry's own distribution."""
    return torch.where(_some(values, draws, 0.7), draws.partners(values), values)


def rescale(values: torch.Tensor, draws: Draws) -> torch.Tensor:
    return values * draws.signed_strength(values, 0.2, 1.2).exp()


def offset(values: torch.Tensor, draws: Draws) -> torch.Tensor:
    return values + _some(values, draws, 2) * draws.signed_strength(values, 0.3, 3)


def dropout(values: torch.Tensor, draws: Draws) -> torch.Tensor:
    """Missing entries, filled with the mean."""
    return values.masked_fill(_some(values, draws, 0.7), 0)


def smoothing(values: torch.Tensor, draws: Draws) -> torch.Tensor:
    """A low-pass filter along the longest axis."""
    axis = 1 + max(range(values.ndim - 1), key=lambda index: values.shape[index + 1])
    neighbours = (values.roll(1, axis) + values.roll(-1, axis)) / 2
    return values + (neighbours - values) * draws.between(values, 0.15, 0.7)


def clipping(values: torch.Tensor, draws: Draws) -> torch.Tensor:
    peak = values.abs().amax(tuple(range(1, values.ndim)), keepdim=True)
    limit = peak * draws.between(values, 0.2, 0.8)
    return values.clamp(-limit, limit)
