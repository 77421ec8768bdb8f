import pytest
import torch
from torch import nn

from layerwatch.activations.devices import seeded
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train


@pytest.fixture(scope="package")
def classifier(digits):
    with seeded(0):
        model = small_cnn(filters=8)
    train(model, digits[:3000], Training(epochs=3, batch_size=64, learning_rate=0.005), adam=True)
    return model


@pytest.fixture(scope="package")
def unseen(digits):
    return digits.images[-60:] / 255, digits.labels[-60:]


@pytest.fixture
def linear():
    """A two-class model, grey images with its own answers, and its exact margins."""
    model, images = (
        nn.Sequential(nn.Flatten(), nn.Linear(64, 2)),
        0.4 + 0.2 * torch.rand(50, 1, 8, 8),
    )
    with torch.no_grad():
        logits = model(images)
        return (
            model,
            images,
            logits.argmax(1),
            logits.diff().abs()[:, 0],
            model[1].weight.diff(dim=0)[0],
        )
