"""Attacks that only ask the model for its answers."""

import math
from typing import Any

import torch
from torch import nn

from layerwatch.errors import require
from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.classifier import Classify, margins, per_image

_NOISE_ATTACKS = {
    "linf": ["LinfRepeatedAdditiveUniformNoiseAttack"],
    "l2": [
        f"L2{aware}RepeatedAdditive{law}NoiseAttack"
        for aware in ("", "ClippingAware")
        for law in ("Gaussian", "Uniform")
    ],
}


def foolbox_attack(
    name: str,
    model: nn.Module,
    images: torch.Tensor,
    goal: Any,
    epsilon: float | None = None,
    **settings: Any,
) -> torch.Tensor:
    """What one of Foolbox's attacks ends on, whether or not it fools the model."""
    foolbox = require("foolbox", "robustness")
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1), device=images.device)
    attack = getattr(foolbox.attacks, name)(**settings)
    within = {} if epsilon is None else {"epsilon": epsilon}
    return torch.as_tensor(attack.run(wrapped, images, goal, **within)).detach()


def noise(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor, budget: Budget, repeats: int = 5
) -> torch.Tensor:
    """Repeated Gaussian and uniform noise of the budget's size, aware of clipping or not."""
    worst = images
    for name in _NOISE_ATTACKS[budget.norm]:
        tried = foolbox_attack(name, model, images, labels, budget.epsilon, repeats=repeats)
        worst = tried.where(per_image(model(tried).argmax(1) != labels, images), worst)
    return worst


def salt_and_pepper(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor, budget: Budget
) -> torch.Tensor:
    layout = {"channel_axis": 1} if images.ndim == 4 else {"across_channels": False}
    return foolbox_attack("SaltAndPepperNoiseAttack", model, images, labels, steps=20, **layout)


def inversion(
    model: Classify, images: torch.Tensor, labels: torch.Tensor, budget: Budget
) -> torch.Tensor:
    """As far towards the negative as the budget allows."""
    return 1 - images


def squares(
    model: Classify, images: torch.Tensor, labels: torch.Tensor, budget: Budget, queries: int = 200
) -> torch.Tensor:
    """Random search after Andriushchenko et al. (2020): repaint squares, and keep what hurts."""
    shape = images.shape[1:]
    # Flat inputs are one row of pixels, whose squares are stretches of that row.
    images = images.reshape(len(images), -1, *(1, *shape)[-2:])
    count, channels, height, width = images.shape
    size = budget.epsilon * (1 if budget.norm == "linf" else 2 / math.sqrt(images[0].numel()))

    def signs(*shape: int) -> torch.Tensor:
        return size * (2 * torch.randint(2, shape, device=images.device) - 1)

    worst = budget.project(images + signs(count, channels, 1, width), images)
    highest = margins(model(worst.reshape(-1, *shape)), labels)
    for query in range(queries):
        if not len(rows := (highest <= 0).nonzero()[:, 0]):
            break
        side = max(1, round(math.sqrt(height * width) * 0.6 * 0.15 ** (query / queries)))
        tall, wide = min(side, height), min(width, side**2 // min(side, height))
        top, left = (int(torch.randint(room + 1, ())) for room in (height - tall, width - wide))
        clean, tried = images[rows], worst[rows]
        square = ..., slice(top, top + tall), slice(left, left + wide)
        tried[square] = clean[square] + signs(len(rows), channels, 1, 1)
        tried = budget.project(tried, clean)
        value = margins(model(tried.reshape(-1, *shape)), labels[rows])
        gained = value > highest[rows]
        worst[rows[gained]], highest[rows[gained]] = tried[gained], value[gained]
    return worst.reshape(-1, *shape)
