"""The command's and the pipeline's jobs for speed.py. Each yields rows."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import yaml
from common import DATA, cifar10
from speed_library import network

from layerwatch.files.image_sets import IMAGE_SETS
from layerwatch.pipeline_registry import STAGES
from layerwatch.project import copy_template

COMMAND = Path(sys.executable).with_name("layerwatch")

# A child's peak starts at its parent's size, so a small parent measures it.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(folder: Path, work: str, n: int, *command: str | Path) -> dict:
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *command], cwd=folder)
    status, took, peak = map(float, output.split())
    assert status == 0 or (work, status) == ("check", 1), command
    return {"work": work, "n": n, "seconds": took, "peak_gb": peak / 1e6}


def fit_and_check(size: int) -> Iterator[dict]:
    images = cifar10().images.permute(0, 2, 3, 1).numpy()
    model = ["--model=torchvision:resnet18", "--weights=w.pt", '--model-args={"num_classes": 10}']
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.save(network().state_dict(), folder / "w.pt")
        np.save(folder / "reference.npy", images[:size])
        np.save(folder / "window.npy", images[-size // 10 :])
        for work, n, arguments, code in (
            ("--help", 0, [], ""),
            ("fit", size, ["reference.npy", "--size=32", *model], "import torchvision"),
            ("check", size // 10, ["window.npy", *model], "import torchvision"),
        ):
            plain = run(folder, "", n, sys.executable, "-c", code)["seconds"]
            row = run(folder, work, n, COMMAND, work, *arguments)
            yield row | {"against": code or "Python's start", "its_seconds": plain}


def pipeline_stages(size: int) -> Iterator[dict]:
    """The default run on `size` MNIST digits, with its reference and pool in proportion."""
    digits = IMAGE_SETS["mnist"](DATA / "01_raw")[:size]
    sizes = {"data": {"held_out": size * 3 // 5}, "protocol": {"reference_size": size * 3 // 10}}
    source = {"type": "layerwatch.datasets.images.ImageSetDataset", "source": "digits.npz"}
    with tempfile.TemporaryDirectory() as name:
        copy_template(folder := Path(name))
        np.savez(folder / "digits.npz", images=digits.images[:, 0], labels=digits.labels)
        (folder / "conf/local/parameters.yml").write_text(yaml.safe_dump({"image": sizes}))
        (folder / "conf/local/catalog.yml").write_text(yaml.safe_dump({"image.source": source}))
        for stage in STAGES:
            yield run(folder, stage, size, COMMAND, "run", f"--pipeline={stage}")
