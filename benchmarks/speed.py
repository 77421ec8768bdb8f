"""Times as ratios to plain work done in the same run. Needs a finished `--env=cifar10` run."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from common import publish, trained
from scipy import stats
from torchvision.models import resnet18

from layerwatch import Detector
from layerwatch.statistics.ks import KsReference


def fastest(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    images = trained("cifar10")[1].images / 255
    model = resnet18(num_classes=10).eval().to(memory_format=torch.channels_last)
    detector = Detector(model)

    @torch.no_grad()
    def forward(data: torch.Tensor) -> None:
        for part in data.split(256):
            model(part)

    reference = images[:10_000]
    rows = [
        (
            "fit 10,000",
            fastest(partial(detector.fit, reference), 1),
            "forward pass",
            fastest(partial(forward, reference), 1),
        )
    ]
    for size in (1, 100, 1000, 5000):
        window, repeats = images[-size:], 5 if size < 5000 else 2
        ours, plain = (fastest(partial(work, window), repeats) for work in (detector.test, forward))
        rows.append((f"test {size:,}", ours, "forward pass", plain))
    sensors = torch.randn(6000, 4096)
    batched = KsReference(sensors[:5000])
    for size in (100, 1000):
        scipy = partial(
            stats.ks_2samp, sensors[:5000].numpy(), sensors[-size:].numpy(), method="asymp"
        )
        rows.append(
            (
                f"KS, n = {size:,}",
                fastest(partial(batched.test, sensors[-size:])),
                "SciPy",
                fastest(scipy, 1),
            )
        )
    run = partial(subprocess.run, check=True, capture_output=True)
    command = Path(sys.executable).with_name("layerwatch")
    rows.append(
        (
            "--help",
            fastest(partial(run, [command, "--help"])),
            "Python's start",
            fastest(partial(run, [sys.executable, "-c", ""])),
        )
    )
    table = pd.DataFrame(rows, columns=["work", "seconds", "against", "its_seconds"])
    publish("speed", table.assign(ratio=table["seconds"] / table["its_seconds"]))


if __name__ == "__main__":
    main()
