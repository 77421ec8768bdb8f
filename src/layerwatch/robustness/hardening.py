"""Train a classifier to withstand attacks and corruptions."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import nn
from torch.nn import functional

from layerwatch.corruptions.draws import Draws
from layerwatch.errors import InputError
from layerwatch.files.image_sets import ImageSet, to_bytes
from layerwatch.models.autoencoder import Autoencoder, fit_autoencoder
from layerwatch.models.small_cnn import Ramp
from layerwatch.models.training import Training, train
from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.attacks.gradient import cross_entropy, pgd
from layerwatch.robustness.attacks.semantic import semantic_attack
from layerwatch.robustness.augmentation import augment, corruption_named
from layerwatch.robustness.certificates.intervals import IntervalBounds, around
from layerwatch.robustness.classifier import (
    Classifier,
    per_image,
    pixels,
    require_planes,
    with_labels,
)

_CURRICULUM_STEP = 0.1
_CURRICULUM_BATCHES = 5
_WARM_UP = 0.4


@dataclass(frozen=True)
class Recipe:
    """Ways to harden a network, which can be combined.

    Attributes:
        attacks: The budget of PGD in each norm. Of several, each image gets its worst.
        curriculum: Start the attacks weak, and strengthen them whenever this accuracy is reached.
        corruptions: Natural ones, or the detector's own, such as the one that a shift resembles.
        noise: The deviation of Gaussian noise, as randomised smoothing needs.
        semantic: The latent radius of semantic adversarial examples.
        certified: The L-infinity radius to train interval bounds for.
        ramp: Put a `Ramp` between these two levels before the network.
    """

    attacks: Mapping[str, float] | None = None
    steps: int = 5
    curriculum: float | None = None
    corruptions: Sequence[str] = ()
    noise: float = 0
    semantic: float = 0
    certified: float = 0
    ramp: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for norm, epsilon in [*(self.attacks or {}).items(), ("linf", self.certified)]:
            Budget(norm, epsilon)
        for name in self.corruptions:
            corruption_named(name)
        if self.curriculum is not None and not (self.attacks and 0 < self.curriculum < 1):
            raise InputError("curriculum is an accuracy between 0 and 1, and needs attacks.")
        if self.ramp and not (len(self.ramp) == 2 and 0 <= self.ramp[0] < self.ramp[1] <= 1):
            raise InputError(f"ramp is two rising levels from 0 to 1, not {self.ramp}.")

    def prepare(self, model: nn.Module) -> nn.Module:
        """A copy of `model`, in the shape that this recipe trains."""
        model = copy.deepcopy(model)
        return nn.Sequential(Ramp(*self.ramp), model) if self.ramp else model


def harden(
    model: nn.Module,
    data: ImageSet,
    recipe: Recipe,
    training: Training,
    adam: bool = False,
    autoencoder: Autoencoder | None = None,
) -> nn.Module:
    """Train a copy of `model` by equation 7 of Namiot and Romanov (2024), or another recipe."""
    require_planes(data.images, "Hardening")
    original, labels = with_labels(model, data.images, data.labels)
    in_bytes = data.images.dtype == torch.uint8
    data = ImageSet(data.images if in_bytes else to_bytes(pixels(data.images)), labels)
    # Small steps are lost in half precision, so the copy learns in single.
    hardened = Classifier(recipe.prepare(original.model).float(), original.meaning)
    if recipe.semantic and autoencoder is None:
        autoencoder = fit_autoencoder(data, next(model.parameters()).device)
    train(hardened, data, training, Objective(hardened, recipe, training.seed, autoencoder), adam)
    trained = hardened.model.to(original.precision)
    return Classifier(trained, original.meaning) if original is model else trained


class Objective:
    """A batch's loss. `strength` is the share of the attacks' budget that a curriculum allows."""

    def __init__(
        self, model: nn.Module, recipe: Recipe, seed: int, autoencoder: Autoencoder | None
    ) -> None:
        self._model, self._recipe, self._autoencoder = model, recipe, autoencoder
        self._draws = Draws(seed)
        self._accuracies: list[float] = []
        self.strength = _CURRICULUM_STEP

    @cached_property
    def _bounds(self) -> IntervalBounds:
        return IntervalBounds(self._model)

    def __call__(self, images: torch.Tensor, labels: torch.Tensor, done: float) -> torch.Tensor:
        model, recipe, warmth = self._model, self._recipe, min(1, done / _WARM_UP)
        if recipe.corruptions:
            images = augment(images, recipe.corruptions, self._draws)
        model.eval()  # Searching must not move the batch statistics.
        if self._autoencoder is not None and recipe.semantic:
            search = self._autoencoder, images, labels, recipe.semantic, recipe.steps
            images = semantic_attack(model, *search)
        if recipe.attacks:
            images = self._attacked(images, labels, self.strength if recipe.curriculum else warmth)
        model.train(not recipe.certified)
        logits = model(images + recipe.noise * torch.randn_like(images) if recipe.noise else images)
        loss = functional.cross_entropy(logits, labels)
        if recipe.curriculum:
            self._follow_curriculum(float((logits.argmax(1) == labels).float().mean()))
        if not recipe.certified:
            return loss
        worst = self._bounds.worst_logits(*around(images, warmth * recipe.certified), labels)
        return loss + warmth / 2 * (functional.cross_entropy(worst, labels) - loss)

    def _attacked(
        self, images: torch.Tensor, labels: torch.Tensor, strength: float
    ) -> torch.Tensor:
        worst, *others = (
            pgd(self._model, images, labels, Budget(norm, strength * epsilon), self._recipe.steps)
            for norm, epsilon in (self._recipe.attacks or {}).items()
        )
        with torch.no_grad():
            for other in others:
                losses = [cross_entropy(self._model(one), labels) for one in (worst, other)]
                worst = worst.where(per_image(losses[0] >= losses[1], worst), other)
        return worst

    def _follow_curriculum(self, accuracy: float) -> None:
        self._accuracies = [*self._accuracies, accuracy][-_CURRICULUM_BATCHES:]
        if sum(self._accuracies) / _CURRICULUM_BATCHES >= (self._recipe.curriculum or 0):
            self.strength, self._accuracies = min(1, self.strength + _CURRICULUM_STEP), []
