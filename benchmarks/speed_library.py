"""The library's jobs for speed.py, on torchvision's ResNet-18 at 32 px. Each yields rows."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import cifar10
from scipy import stats
from torch import nn
from torchvision.models import resnet18

from layerwatch import Detector
from layerwatch.activations.devices import choose_device
from layerwatch.statistics.ks import KsReference

DEVICE = choose_device()
Work = Callable[[], object]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(work: str, n: int, ours: Work, against: str, theirs: Work, rounds: int = 1) -> dict:
    """Medians of alternating rounds."""
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    own, other = map(statistics.median, zip(*pairs, strict=True))
    return {"work": work, "n": n, "seconds": own, "against": against, "its_seconds": other}


def network() -> nn.Module:
    torch.manual_seed(0)
    return resnet18(num_classes=10).eval().to(DEVICE, memory_format=torch.channels_last)


@torch.no_grad()
def forward(model: nn.Module, batches) -> torch.Tensor:
    return torch.cat([model(batch.to(DEVICE)).cpu() for batch in batches])


def stream(images: torch.Tensor, count: int) -> Iterator[torch.Tensor]:
    """Batches from 0 to 1. Beyond the images' number they come again, moved sideways."""
    for rows in torch.arange(count).split(250):
        yield images[rows % len(images)].roll(int(rows[0]) // len(images), 3) / 255


def fit_test_watch(size: int) -> Iterator[dict]:
    images, model = cifar10().images, network()
    detector, bare, run = Detector(model), "forward pass", partial(forward, model)
    reference = partial(stream, images[:50_000], size)
    yield compare("fit", size, lambda: detector.fit(reference()), bare, lambda: run(reference()))
    for count in (1, 100, 1000) if size <= 10_000 else (1000, 10_000):
        window, rounds = images[-count:] / 255, 1 if count > 1000 else 9
        plain = partial(run, window.split(250))
        yield compare("test", count, partial(detector.test, window), bare, plain, rounds)
    plain = partial(run, window.split(64))

    def watched() -> None:
        with detector.watch(1e12):
            plain()

    yield compare("watch", count, watched, bare, plain, rounds)
    with tempfile.TemporaryDirectory() as folder:
        path, weights = Path(folder) / "detector.lw", Path(folder) / "weights.pt"
        theirs = partial(torch.save, model.state_dict(), weights)
        yield compare("save", size, partial(detector.save, path), "saving the model", theirs, 3)
        ours, theirs = partial(Detector.load, path, model), partial(torch.load, weights)
        yield compare("load", size, ours, "loading the model", theirs, 3)


def beside_peers() -> Iterator[dict]:
    """Peers read the last hidden layer, and are charged for its forward pass."""
    images, model = cifar10().images[:5100] / 255, network()
    detector, window = Detector(model).fit(images[:5000]), images[5000:]
    hidden = partial(forward, nn.Sequential(*list(model.children())[:-1], nn.Flatten()))
    reference, ours = hidden(images[:5000].split(250)).numpy(), partial(detector.test, window)

    def scipy() -> None:
        for pair in zip(reference.T, hidden([window]).numpy().T, strict=True):
            stats.ks_2samp(*pair, method="asymp")

    yield compare("test", 100, ours, "SciPy's KS", scipy, 7)
    row = compare("test", 100, ours, "forward pass", partial(hidden, [window]), 15)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := f"{folder}/features.npz", reference, hidden([window]))
        for peer, home in (("alibi-detect", ".venv-alibi"), ("DataEval", ".venv-dataeval")):
            command = [f"{home}/bin/python", Path(__file__).with_name("speed_peers.py"), peer, path]
            for name, own in json.loads(subprocess.check_output(command)).items():
                yield row | {"against": name, "its_seconds": own + row["its_seconds"]}


def batched_ks() -> Iterator[dict]:
    sensors = torch.randn(6000, 4096)
    batched, reference = KsReference(sensors[:5000]), sensors[:5000].numpy()
    for size in (100, 1000):
        ours = partial(batched.test, sensors[-size:])
        scipy = partial(stats.ks_2samp, reference, sensors[-size:].numpy(), method="asymp")
        yield compare("KS on 4,096 sensors", size, ours, "SciPy", scipy, 3)


def huge_window() -> Iterator[dict]:
    """On a small network and 16 px, which changes the time but not how memory grows."""
    images = cifar10().images[:, :, ::2, ::2].clone()
    layers = nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(256, 10)
    model = nn.Sequential(*layers).to(DEVICE)
    detector = Detector(model).fit(stream(images, 10_000))
    for count in (100_000, 1_000_000):
        took = seconds(partial(detector.test, stream(images, count)))
        yield {"work": "test", "n": count, "seconds": took}
