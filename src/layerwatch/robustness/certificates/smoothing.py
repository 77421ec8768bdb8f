"""Randomised smoothing (Cohen, Rosenfeld and Kolter, 2019): L2 certificates for any classifier."""

from dataclasses import dataclass

import torch
from scipy import stats
from torch import nn
from torch.nn import functional

from layerwatch.errors import InputError
from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.attacks.gradient import pgd
from layerwatch.robustness.classifier import as_classifier, batches, frozen, with_labels

ABSTAIN = -1

_SAMPLES_TO_CHOOSE = 32
_SAMPLES_TO_ATTACK = 8


@dataclass(frozen=True)
class Smoothed:
    """The classifier that gives `model`'s likeliest answer under Gaussian noise.

    Each certificate holds with probability `confidence`.
    """

    model: nn.Module
    deviation: float
    samples: int = 1000
    confidence: float = 0.999

    def __post_init__(self) -> None:
        if not (self.deviation > 0 and self.samples > 0 and 0.5 < self.confidence < 1):
            raise InputError("deviation and samples must be positive, and confidence as in 0.999.")

    def predict(self, images: torch.Tensor, seed: int = 0) -> torch.Tensor:
        return self._votes(images, self.samples, seed).argmax(1)

    def certify(self, images: torch.Tensor, seed: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
        """Each image's class, or ABSTAIN, and the L2 radius within which that class holds."""
        classes = self._votes(images, _SAMPLES_TO_CHOOSE, seed + 1).argmax(1)
        hits = self._votes(images, self.samples, seed).gather(1, classes[:, None])[:, 0].numpy()
        least = stats.beta.ppf(1 - self.confidence, hits, self.samples - hits + 1)
        chance = torch.from_numpy(least).nan_to_num(0).clamp_min(0.5)
        return classes.where(chance > 0.5, ABSTAIN), self.deviation * torch.special.ndtri(chance)

    def attack(
        self, images: torch.Tensor, labels: torch.Tensor, epsilon: float, steps: int = 15
    ) -> torch.Tensor:
        """PGD in L2 on the mean softmax under noise."""
        model, labels = with_labels(self.model, images, labels)

        def soft_vote(some: torch.Tensor) -> torch.Tensor:
            votes = [self._noisy(model, some).log_softmax(1) for _ in range(_SAMPLES_TO_ATTACK)]
            return torch.stack(votes).logsumexp(0)

        with frozen(model) as device:
            parts, budget = batches(device, images, labels), Budget("l2", epsilon)
            return torch.cat([pgd(soft_vote, x, y, budget, steps).cpu() for x, y in parts])

    def _noisy(self, model: nn.Module, images: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(model(images + self.deviation * torch.randn_like(images)))

    def _votes(self, images: torch.Tensor, samples: int, seed: int) -> torch.Tensor:
        model = as_classifier(self.model, images)

        def one_round(some: torch.Tensor) -> torch.Tensor:
            logits = self._noisy(model, some)
            return functional.one_hot(logits.argmax(1), logits.shape[1])

        with frozen(model, seed) as device:
            counts = [sum(one_round(x) for _ in range(samples)) for (x,) in batches(device, images)]
        return torch.cat([torch.as_tensor(part).cpu() for part in counts])
