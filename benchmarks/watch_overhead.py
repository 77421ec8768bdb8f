"""What watching adds to inference. Plain and watched rounds alternate in one run."""

import statistics
import time

import pandas as pd
import torch
from common import cifar10, publish
from other_networks import resnet20
from torch.nn import functional
from torchvision.models import resnet18

from layerwatch import Detector
from layerwatch.activations.devices import choose_device
from layerwatch.files.text_sets import load_text_set
from layerwatch.models.loading import load_model

DEVICE = choose_device()


@torch.inference_mode()
def overhead(
    detector: Detector, call, batches: list, rounds: int, **settings
) -> tuple[float, float]:
    ratios = []
    for turn in range(rounds + 1):
        seconds = {}
        for watched in (turn % 2, 1 - turn % 2):
            monitor = detector.watch(1e12, **settings) if watched else None
            start = time.perf_counter()
            for batch in batches:
                call(batch)
            if monitor:
                monitor.close()
                assert not monitor.faults
            if DEVICE.type != "cpu":
                torch.accelerator.synchronize()
            seconds[watched] = time.perf_counter() - start
        ratios.append(seconds[1] / seconds[0] - 1)
    return 1000 * seconds[0] / len(batches), statistics.median(ratios[1:])


def main() -> None:
    held_out, rows = cifar10()[:1400], []
    images = (held_out.images / 255).to(DEVICE)
    large = functional.interpolate(images[:180], 224, mode="bilinear")
    for name, model, data, size, rounds in (
        ("ResNet-18, 32 px", resnet18(num_classes=10), images, 300, 51),
        ("ResNet-18, 224 px", resnet18(num_classes=10), large, 50, 9),
        ("ResNet-20", resnet20(), images, 300, 51),
    ):
        model.eval().to(DEVICE, memory_format=torch.channels_last)
        detector = Detector(model).fit(data[:size], labels=model(data[:size]).argmax(1))
        for batch in (64, 1):
            batches = list(data[size:].split(batch))[: 16 if batch > 1 else 32]
            batches = [one for one in batches if len(one) == batch]
            rows.append((name, batch, 0.25, *overhead(detector, model, batches, rounds)))
            if batch > 1 and data is images:
                rows.append((name, batch, 1.0, *overhead(detector, model, batches, 9, share=1)))
    loaded = load_model("hf:sentence-transformers/all-MiniLM-L6-v2")
    lines, model = load_text_set("news", "ru", None).sources[::30], loaded.model.to(DEVICE)
    detector = Detector(model, tokenizer=loaded.tokenizer).fit(lines[::3])
    for batch, count in ((64, 3), (1, 32)):
        texts = [lines[1::3][at * batch :][:batch] for at in range(count)]
        batches = [
            loaded.tokenizer(one, padding=True, return_tensors="pt").to(DEVICE) for one in texts
        ]
        rows.append(
            ("MiniLM-L6", batch, 0.25, *overhead(detector, lambda x: model(**x), batches, 5))
        )
    publish(
        "watch_overhead", pd.DataFrame(rows, columns=["network", "batch", "share", "ms", "added"])
    )


if __name__ == "__main__":
    main()
