"""The strength of detail in a band of an image or a signal."""

import torch

_FACTORS = 4


def floor_of(low: torch.Tensor, high: torch.Tensor, share: float) -> torch.Tensor:
    """The faintest detail that counts, in an example with this range."""
    return (share * (high - low) + 1e-5 * high.abs() + 1e-12).view(-1, 1, 1, 1)


def strength(band: torch.Tensor, unit: torch.Tensor) -> list[torch.Tensor]:
    """Log of the arithmetic mean, which edges lead, and of the geometric, which flat parts do.

    `band` is in units of the floor, whose logarithm is `unit`. A product of a few sizes is then
    safe, and needs only one logarithm.
    """
    sizes, unit = band.flatten(2).abs().add_(1), unit[..., 0, 0]
    count = sizes.shape[2]
    whole = count - count % _FACTORS
    products = sizes[..., :whole].unflatten(2, (_FACTORS, whole // _FACTORS)).prod(2)
    logs = products.log_().sum(2) + sizes[..., whole:].log().sum(2)
    return [sizes.mean(2).log() + unit, logs / count + unit]
