"""A small convolutional network that interval bounds can follow."""

from collections.abc import Sequence

import torch
from torch import nn


def small_cnn(
    shape: Sequence[int] = (1, 28, 28), classes: int = 10, filters: int = 16
) -> nn.Module:
    """Two convolutions that halve the image, and one hidden layer."""
    channels, height, width = shape
    return nn.Sequential(
        nn.Conv2d(channels, filters, 4, 2, 1),
        nn.ReLU(),
        nn.Conv2d(filters, 2 * filters, 4, 2, 1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(2 * filters * (height // 4) * (width // 4), 16 * filters),
        nn.ReLU(),
        nn.Linear(16 * filters, classes),
    ).to(memory_format=torch.channels_last)


class Ramp(nn.Module):
    """Makes pixels below `low` black and those above `high` white, for nearly binary images.

    The gradient passes as if through nothing, so that attacks are not blinded by the flat parts.
    """

    def __init__(self, low: float, high: float) -> None:
        super().__init__()
        self.low, self.high = low, high

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        stretched = ((images.detach() - self.low) / (self.high - self.low)).clamp(0, 1)
        return stretched + (images - images.detach()) if images.requires_grad else stretched
