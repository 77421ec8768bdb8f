"""Attacks that follow the gradient."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

from layerwatch.robustness.attacks.budget import Budget
from layerwatch.robustness.classifier import Classify, margins, per_image

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

cross_entropy: Loss = partial(functional.cross_entropy, reduction="none")


def slope(
    model: Classify, images: torch.Tensor, labels: torch.Tensor, loss: Loss = cross_entropy
) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits, and the loss's gradient: zero if the model lets none through."""
    images = images.detach().requires_grad_()
    logits = model(images)
    if not logits.requires_grad:
        return logits, torch.zeros_like(images)
    (gradient,) = torch.autograd.grad(loss(logits, labels).sum(), images, materialize_grads=True)
    return logits.detach(), gradient.nan_to_num(0, 0, 0)


def fgsm(
    model: Classify, images: torch.Tensor, labels: torch.Tensor, budget: Budget
) -> torch.Tensor:
    step = budget.direction(slope(model, images, labels)[1])
    return budget.project(images + budget.epsilon * step, images)


def pgd(
    model: Classify,
    images: torch.Tensor,
    labels: torch.Tensor,
    budget: Budget,
    steps: int = 40,
    loss: Loss = cross_entropy,
) -> torch.Tensor:
    """The worst point on a path from a random start, with steps that shrink."""
    point = worst = budget.random_start(images)
    highest = torch.full((len(images),), -torch.inf, device=images.device)
    for step in range(steps + 1):
        if step < steps:
            logits, gradient = slope(model, point, labels, loss)
        else:
            logits = model(point).detach()
        value = badness(logits, labels, loss)
        worst = point.where(per_image(value > highest, point), worst)
        highest = highest.maximum(value)
        size = (
            budget.epsilon * max(0.25, 2.5 / steps) * (1.1 + math.cos(math.pi * step / steps)) / 2
        )
        point = budget.project(point + size * budget.direction(gradient), images)
    return worst


def badness(logits: torch.Tensor, labels: torch.Tensor, loss: Loss = cross_entropy) -> torch.Tensor:
    """The loss, with any wrong answer ranked above every right one."""
    return loss(logits, labels) + 100 * (logits.argmax(1) != labels)


def margin_pgd(
    model: Classify, images: torch.Tensor, labels: torch.Tensor, budget: Budget, steps: int = 40
) -> torch.Tensor:
    """The margin keeps its gradient where a confident softmax has none."""
    return pgd(model, images, labels, budget, steps, margins)
