"""Random numbers shaped to broadcast over a batch."""

import math

import torch


class Draws:
    """A private random stream. Strengths are drawn once for each example of `like`.

    `harsh` ones come from the upper part of their range, where a network begins to suffer.
    """

    def __init__(self, seed: int, harsh: bool = False) -> None:
        self.generator, self._harsh = torch.Generator().manual_seed(seed), harsh

    def uniform(self, *shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=self.generator)

    def normal(self, *shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=self.generator)

    def order(self, count: int) -> torch.Tensor:
        return torch.randperm(count, generator=self.generator)

    def between(self, like: torch.Tensor, low: float, high: float) -> torch.Tensor:
        return low + (high - low) * self.uniform(len(like), *[1] * (like.ndim - 1))

    def strength(self, like: torch.Tensor, low: float, high: float) -> torch.Tensor:
        """Log-uniform, so that faint and gross corruptions are equally common."""
        low = math.sqrt(low * high) if self._harsh else low
        return self.between(like, math.log(low), math.log(high)).exp()

    def chance(self, like: torch.Tensor, probability: float = 0.5) -> torch.Tensor:
        return self.between(like, 0, 1) < probability

    def signed_strength(self, like: torch.Tensor, low: float, high: float) -> torch.Tensor:
        return self.strength(like, low, high) * torch.where(self.chance(like), 1, -1)

    def partners(self, batch: torch.Tensor) -> torch.Tensor:
        """Another example of the batch for each one."""
        order = self.order(len(batch))
        return batch[order.roll(1)[order.argsort()]]
