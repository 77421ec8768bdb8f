"""The ball around each image within which an attack must stay."""

from dataclasses import dataclass

import torch

from layerwatch.errors import InputError, unknown
from layerwatch.robustness.classifier import per_image

NORMS = {"linf": float("inf"), "l2": 2.0}


def lengths(changes: torch.Tensor, norm: str) -> torch.Tensor:
    return torch.as_tensor(torch.linalg.vector_norm(changes.flatten(1), NORMS[norm], dim=1))


@dataclass(frozen=True)
class Budget:
    """`bounds` are those of a valid input."""

    norm: str
    epsilon: float
    bounds: tuple[float, float] = (0, 1)

    def __post_init__(self) -> None:
        if self.norm not in NORMS:
            raise unknown("norm", self.norm, NORMS)
        if not self.epsilon >= 0 or (self.norm == "linf" and self.epsilon > self.bounds[1]):
            raise InputError(
                f"epsilon is a distance between pixels from 0 to 1, not {self.epsilon}. "
                "For 8 levels of 255, write 8 / 255."
            )

    def direction(self, gradient: torch.Tensor) -> torch.Tensor:
        """The steepest step of length 1."""
        if self.norm == "linf":
            return gradient.sign()
        scaled = gradient / per_image(lengths(gradient, "linf").clamp_min(1e-30), gradient)
        return scaled / per_image(lengths(scaled, "l2").clamp_min(1e-12), gradient)

    def project(self, moved: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        change = moved.clamp(*self.bounds) - images
        if self.norm == "linf":
            change = change.clamp(-self.epsilon, self.epsilon)
        else:
            shrink = self.epsilon / lengths(change, "l2").clamp_min(1e-12)
            change = change * per_image(shrink.clamp_max(1), change)
        return (images + change).clamp(*self.bounds)

    def random_start(self, images: torch.Tensor) -> torch.Tensor:
        noise = 2 * torch.rand_like(images) - 1
        noise = noise if self.norm == "linf" else self.direction(noise) / 2
        return self.project(images + self.epsilon * noise, images)
