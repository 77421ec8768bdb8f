"""Adversarial examples that change an image as a generative model's latent code would."""

import torch

from layerwatch.models.autoencoder import Autoencoder
from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.attacks.gradient import margin_pgd
from layerwatch.robustness.classifier import Classify


def semantic_attack(
    model: Classify,
    autoencoder: Autoencoder,
    images: torch.Tensor,
    labels: torch.Tensor,
    radius: float,
    steps: int = 20,
) -> torch.Tensor:
    """Move each entry of the code by at most `radius`, in deviations of its prior."""
    codes, details = autoencoder.split(images)

    def compose(moved: torch.Tensor) -> torch.Tensor:
        return torch.clamp(autoencoder.decoder(moved) + details, 0, 1)

    budget = Budget("linf", radius, (-torch.inf, torch.inf))
    return compose(margin_pgd(lambda z: model(compose(z)), codes, labels, budget, steps)).detach()
