"""Principal components."""

import torch


def principal_axes(centred: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The variances in rising order, and their axes as columns."""
    variances, axes = torch.linalg.eigh(centred.double().T @ centred.double() / len(centred))
    return variances.clamp_min(0).float(), axes.float()
