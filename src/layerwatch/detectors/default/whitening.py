"""Put each source's sensors on axes along which clean data varies by one."""

from dataclasses import dataclass

import torch

_FARTHEST = 1e4


@dataclass(frozen=True)
class Whitening:
    """`axes` holds scaled principal components as columns, the widest first."""

    mean: torch.Tensor
    scale: torch.Tensor
    axes: torch.Tensor

    @classmethod
    def fit(cls, clean: torch.Tensor, same_units: bool) -> Whitening:
        """With `same_units`, a nearly silent sensor is measured against the others."""
        mean, scale = standard_scale(clean, same_units)
        standard = ((clean - mean) / scale).double()
        variances, axes = torch.linalg.eigh(standard.T @ standard / len(clean))
        # The fewer the examples, the less the narrow axes can be trusted.
        ridge = 0.01 + 0.1 * clean.shape[1] / len(clean)
        return cls(mean, scale, (axes / (variances.clamp_min(0) + ridge).sqrt()).flip(1).float())

    def standardize(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.mean).div_(self.scale).clamp_(-_FARTHEST, _FARTHEST)


def standard_scale(clean: torch.Tensor, same_units: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Each sensor's mean, and a spread that is never as small as its rounding error."""
    mean = clean.mean(0)
    spread = (clean - mean).square().mean(0).sqrt()
    if same_units:
        spread = spread + 0.05 * spread.mean() + 3e-3 * mean.abs().mean()
    spread = spread + 1e-5 * mean.abs()
    return mean, spread.where(spread > 1e-12, 1e-3)


def soften(values: torch.Tensor, bound: float) -> torch.Tensor:
    """Leave small values as they are, and keep wild ones within `bound`."""
    return values / (1 + values.abs() / bound)
