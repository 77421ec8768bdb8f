"""Whether a detector that was fitted on the CPU alarms on a GPU's rounding.

The same clean windows of CIFAR-10's test images meet a ResNet-20 on both devices. Without CUDA,
this shows what TF32 would do at its worst if it were left on, by cutting each convolution's
factors to ten bits of mantissa.
"""

import copy
import tempfile
from contextlib import nullcontext

import pandas as pd
import torch
from common import cifar10, publish
from other_networks import resnet20
from torch.overrides import TorchFunctionMode

from layerwatch import Detector

REFERENCES, REFERENCE_SIZE = 5, 2000
WINDOWS = {100: 60, 1000: 10, 4000: 2}


class Tf32Convolutions(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.conv2d:
            cut = [(one.view(torch.int32) & -(2**13)).view(torch.float32) for one in args[:2]]
            args = (*cut, *args[2:])
        return function(*args, **(kwargs or {}))


def main() -> None:
    images, rows = cifar10().images[-7000:] / 255, []
    models = {"cpu": resnet20().eval()}
    real = torch.cuda.is_available()
    models["gpu"] = copy.deepcopy(models["cpu"]).to("cuda" if real else "cpu")
    for seed in range(REFERENCES):
        generator = torch.Generator().manual_seed(seed)
        order = torch.randperm(len(images), generator=generator)
        reference, pool = images[order].tensor_split([REFERENCE_SIZE])
        with tempfile.TemporaryDirectory() as folder:
            Detector(models["cpu"]).fit(reference).save(path := f"{folder}/detector.lw")
            detectors = {name: Detector.load(path, model) for name, model in models.items()}
        for size, count in WINDOWS.items():
            for _ in range(count):
                window = pool[torch.randperm(len(pool), generator=generator)[:size]]
                cpu = detectors["cpu"].test(window).p_value
                with nullcontext() if real else Tf32Convolutions():
                    gpu = detectors["gpu"].test(window).p_value
                rows.append((size, cpu <= 0.05, gpu <= 0.05, abs(cpu - gpu)))
    table = pd.DataFrame(rows, columns=["n", "cpu", "gpu", "gap"]).groupby("n", as_index=False)
    figures = {"windows": ("gap", "size"), "cpu": ("cpu", "mean"), "gpu": ("gpu", "mean")}
    publish("rounding", table.agg(**figures, gap=("gap", "mean"), widest_gap=("gap", "max")))


if __name__ == "__main__":
    main()
