"""Power on networks and shifts that the default method was not developed on.

Needs LAYERWATCH_DATA (with usps/ and weights/), Hugging Face, and a finished `--env=mnist` run.
"""

import os
from pathlib import Path

import pandas as pd
import torch
from common import publish, trained
from torch import nn
from torch.nn import functional
from torchvision.models.resnet import BasicBlock

from layerwatch.benchmark import tables
from layerwatch.benchmark.grid import run_grid
from layerwatch.benchmark.study import Study
from layerwatch.benchmark.subject import Subject
from layerwatch.benchmark.suite import CLEAN, Protocol, Shift, Suite
from layerwatch.benchmark.unseen_shifts import unseen_suite
from layerwatch.files.arrays import read_npz
from layerwatch.files.image_sets import ImageSet, to_bytes
from layerwatch.files.images import unit_images
from layerwatch.files.preparation import Preparation
from layerwatch.models.loading import load_model
from layerwatch.models.training import predict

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


def cases(folder: Path):
    cifar = ImageSet.from_arrays(*read_npz(folder / "cifar10/test.npz"))
    model = load_model(f"{__file__}:resnet20", folder / "weights/cifar10_resnet20.npz").model
    subject = Subject(model, IMAGENET)
    print(
        "ResNet-20 accuracy",
        (predict(subject, cifar.images[:2000]) == cifar.labels[:2000]).float().mean(),
    )
    yield "ResNet-20", subject, unseen_suite(cifar[:4000], seed=0), 2000

    # The network enlarges the images itself, so the detector sees them as they were taken.
    pretrained = load_model("timm:resnet18.a1_in1k").model.to(memory_format=torch.channels_last)
    subject = Subject(nn.Sequential(nn.Upsample(64, mode="bilinear"), pretrained), IMAGENET)
    yield "ImageNet ResNet-18", subject, unseen_suite(cifar[4000:6000], seed=0), 1000

    subject, mnist = trained("mnist")
    # MNIST's digits fill 20 of its 28 pixels.
    usps = unit_images(read_npz(folder / "usps/test.npz")[0], Preparation(size=20))
    mnist = mnist[: len(usps)]
    versions = {CLEAN: mnist.images, "usps": to_bytes(functional.pad(usps, (4, 4, 4, 4)))}
    yield "USPS", subject, Suite(versions, mnist.labels, [Shift("usps", "usps", "unseen")]), 1000


def main() -> None:
    study = Study.of({name: {"method": name} for name in ("default", "bbsd_full")})
    summaries, by_shift, by_size = [], [], []
    for name, subject, suite, reference in cases(Path(os.environ["LAYERWATCH_DATA"])):
        protocol = Protocol(reference, splits=3, windows=12, clean_windows=900)
        runs = run_grid(subject, suite, study, protocol)
        summaries.append(tables.summary(runs).assign(case=name))
        by_shift.append(tables.mean_power(runs, "shift").assign(case=name))
        by_size.append(tables.mean_power(runs, "n").assign(case=name))
    publish("unseen", pd.concat(summaries))
    publish("unseen_by_shift", pd.concat(by_shift))
    publish("unseen_by_size", pd.concat(by_size))


if __name__ == "__main__":
    main()
