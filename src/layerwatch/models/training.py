"""Train an image classifier, once for each combination of data and settings."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from layerwatch.activations.devices import seeded
from layerwatch.errors import InputError
from layerwatch.files.digests import digest
from layerwatch.files.image_sets import ImageSet, to_unit
from layerwatch.models.resnet import Standardize, resnet18
from layerwatch.progress import progress
from layerwatch.storage.archive import load_archive, save_archive

logger = logging.getLogger(__name__)

# The loss of images and their labels, given the share of training that is done.
Objective = Callable[[torch.Tensor, torch.Tensor, float], torch.Tensor]


@dataclass(frozen=True)
class Training:
    """A triangular schedule, with random shifts and, if asked, mirroring."""

    width: int = 64
    epochs: int = 4
    batch_size: int = 256
    learning_rate: float = 0.2
    weight_decay: float = 5e-4
    max_shift: int = 2
    mirror: bool = False
    seed: int = 0


def _require_a_batch(data: ImageSet, settings: Training) -> None:
    if len(data) < settings.batch_size:
        raise InputError(f"Training needs at least {settings.batch_size} images, not {len(data)}.")


def train(
    model: nn.Module,
    data: ImageSet,
    settings: Training,
    objective: Objective | None = None,
    adam: bool = False,
) -> None:
    """Train `model` in place on its own device, and leave it in evaluation mode."""
    _require_a_batch(data, settings)
    batches = len(data) // settings.batch_size
    device, steps = next(model.parameters()).device, settings.epochs * batches
    generator = torch.Generator().manual_seed(settings.seed)
    build = torch.optim.AdamW if adam else partial(torch.optim.SGD, momentum=0.9, nesterov=True)
    optimizer = build(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    schedule = triangle(optimizer, steps)
    epochs = [torch.randperm(len(data), generator=generator) for _ in range(settings.epochs)]
    order = torch.cat([rows[: batches * settings.batch_size] for rows in epochs])
    model.train()
    with seeded(settings.seed, device), torch.enable_grad():
        for step, rows in enumerate(progress(order.split(settings.batch_size), "Training")):
            images = to_unit(_augment(data.images[rows], settings, generator).to(device))
            labels = data.labels[rows].to(device)
            if objective is None:
                loss = functional.cross_entropy(model(images), labels)
            else:
                loss = objective(images, labels, step / steps)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    model.eval()


def triangle(optimizer: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LambdaLR:
    """A learning rate that rises for a fifth of the steps, and then falls to zero."""
    peak = math.ceil(steps / 5)
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / peak, (steps - step) / (steps - peak + 1))
    )


def _augment(images: torch.Tensor, settings: Training, generator: torch.Generator) -> torch.Tensor:
    count, _, height, width = images.shape
    shift = settings.max_shift
    offsets = torch.randint(-shift, shift + 1, (2, count, 1), generator=generator)
    rows = (torch.arange(height) + offsets[0]).clamp(0, height - 1)
    columns = (torch.arange(width) + offsets[1]).clamp(0, width - 1)
    if settings.mirror:
        mirrored = torch.rand(count, 1, generator=generator) < 0.5
        columns = torch.where(mirrored, columns.flip(1), columns)
    which = torch.arange(count)[:, None, None]
    return images[which, :, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


def trained_resnet(
    data: ImageSet, settings: Training, store: Path, device: torch.device
) -> dict[str, torch.Tensor]:
    """A ResNet-18's weights for `data`, stored under a digest of all that made them."""
    _require_a_batch(data, settings)
    path = store / f"resnet18-{digest(repr(settings), [data.images, data.labels])[:16]}.lw"
    if path.exists():
        logger.info("Reusing the network in %s", path)
        return dict(load_archive(path))
    with seeded(settings.seed):
        model = resnet18(data.images.shape[1], int(data.labels.max()) + 1, settings.width)
    deviation, mean = torch.std_mean(to_unit(data.images[:10_000]), dim=(0, 2, 3))
    model.standardize = Standardize(mean, deviation.clamp_min(1 / 255))
    train(model.to(device), data, settings)
    weights = dict(model.cpu().state_dict())
    save_archive(path, weights)
    return weights


@torch.no_grad()
def predict(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    """The class that `model` gives to each 8-bit image."""
    device = next(model.parameters()).device
    parts = images.split(max(1, 2**19 // math.prod(images.shape[1:])))
    return torch.cat([model(to_unit(part.to(device))).argmax(1) for part in parts]).cpu()
