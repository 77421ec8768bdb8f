"""Networks and data that nothing was developed on. They need LAYERWATCH_DATA."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock

from layerwatch.files.arrays import read_npz
from layerwatch.files.image_sets import ImageSet, to_bytes
from layerwatch.files.images import unit_images
from layerwatch.files.preparation import Preparation
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.models.loading import load_model

IMAGENET = Preparation(mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225))


class PaddedShortcut(nn.Module):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        extra = maps.shape[1] // 2
        return functional.pad(maps[:, :, ::2, ::2], (0, 0, 0, 0, extra, extra))


def resnet20() -> nn.Module:
    """The CIFAR-10 network of He et al. (2016), named as in Idelbayev's weights."""
    model = nn.Sequential()
    model.conv1 = nn.Conv2d(3, 16, 3, padding=1, bias=False)
    model.bn1, model.relu = nn.BatchNorm2d(16), nn.ReLU()
    for stage, width in enumerate((16, 32, 64), 1):
        first = (
            BasicBlock(16, 16) if stage == 1 else BasicBlock(width // 2, width, 2, PaddedShortcut())
        )
        model.add_module(
            f"layer{stage}",
            nn.Sequential(first, BasicBlock(width, width), BasicBlock(width, width)),
        )
    model.pool, model.flatten, model.linear = (
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )
    return model.to(memory_format=torch.channels_last)


def trained_resnet20(folder: Path) -> tuple[ImageClassifier, ImageSet]:
    """With CIFAR-10's test set, since it was trained on all other images."""
    model = load_model(f"{__file__}:resnet20", folder / "weights/cifar10_resnet20.npz").model
    return ImageClassifier(model, IMAGENET), ImageSet.from_arrays(
        *read_npz(folder / "cifar10/test.npz")
    )


def usps(folder: Path) -> ImageSet:
    """Framed like MNIST, whose digits fill 20 of its 28 pixels."""
    pixels, labels = read_npz(folder / "usps/test.npz")
    framed = functional.pad(unit_images(pixels, Preparation(size=20)), (4, 4, 4, 4))
    return ImageSet(to_bytes(framed), torch.tensor(labels))
