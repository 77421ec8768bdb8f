"""A small variational autoencoder of images."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from layerwatch.activations.devices import seeded
from layerwatch.files.image_sets import ImageSet
from layerwatch.models.training import Training, train

_HIDDEN = 256


class Autoencoder(nn.Module):
    def __init__(self, shape: Sequence[int], latent: int = 16) -> None:
        super().__init__()
        size = math.prod(shape)
        self.encoder = nn.Sequential(
            nn.Flatten(), nn.Linear(size, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 2 * latent)
        )
        self.decoder = nn.Sequential(
            nn.Linear(latent, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, size),
            nn.Sigmoid(),
            nn.Unflatten(1, tuple(shape)),
        )

    @torch.no_grad()
    def split(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each image's code, and the details that the decoder cannot give from it."""
        codes = self.encoder(images).chunk(2, 1)[0]
        return codes, images - self.decoder(codes)

    def loss(self, images: torch.Tensor) -> torch.Tensor:
        """The negative evidence lower bound."""
        mean, log_variance = self.encoder(images).chunk(2, 1)
        decoded = self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        error = functional.binary_cross_entropy(decoded, images, reduction="sum")
        return torch.as_tensor((error + divergence) / len(images))


def fit_autoencoder(data: ImageSet, device: torch.device, steps: int = 1000) -> Autoencoder:
    with seeded(0):
        model = Autoencoder(data.images.shape[1:]).to(device)
    size = min(128, len(data))
    epochs = math.ceil(steps * size / len(data))
    settings = Training(epochs=epochs, batch_size=size, learning_rate=3e-3, max_shift=0)
    train(model, data, settings, lambda images, labels, done: model.loss(images), adam=True)
    return model.requires_grad_(False)
