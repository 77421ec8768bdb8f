"""Power on networks and shifts that the default method was not developed on.

Needs LAYERWATCH_DATA (with usps/ and weights/), Hugging Face, and a finished `--env=mnist` run.
"""

import os
from pathlib import Path

import pandas as pd
import torch
from common import publish, trained
from other_networks import IMAGENET, trained_resnet20, usps
from torch import nn

from layerwatch.detectors.fitting import Fitting
from layerwatch.models.image_classifier import ImageClassifier
from layerwatch.models.loading import load_model
from layerwatch.studies import tables
from layerwatch.studies.grid import run_grid
from layerwatch.studies.suite import CLEAN, Protocol, Shift, Suite
from layerwatch.studies.unseen_shifts import unseen_suite


def cases(folder: Path):
    subject, cifar = trained_resnet20(folder)
    yield "ResNet-20", subject, unseen_suite(cifar[:4000], seed=0), 2000

    # The network enlarges the images itself, so the detector sees them as they were taken.
    pretrained = load_model("timm:resnet18.a1_in1k").model.to(memory_format=torch.channels_last)
    subject = ImageClassifier(nn.Sequential(nn.Upsample(64, mode="bilinear"), pretrained), IMAGENET)
    yield "ImageNet ResNet-18", subject, unseen_suite(cifar[4000:6000], seed=0), 1000

    subject, mnist = trained("mnist")
    digits = usps(folder)
    mnist = mnist[: len(digits)]
    versions = {CLEAN: mnist.images, "usps": digits.images}
    yield "USPS", subject, Suite(versions, mnist.labels, [Shift("usps", "usps", "unseen")]), 1000


def main() -> None:
    study = Fitting.of({name: {"method": name} for name in ("default", "bbsd_full")})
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
