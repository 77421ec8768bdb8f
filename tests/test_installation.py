"""New environments outside the checkout, which hold only what the package declares."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
from project_support import ROOT

pytestmark = pytest.mark.slow

LIBRARY = """
import torch
from layerwatch import Detector

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(800, 3))
reference, window = torch.rand(300, 3, 12, 12), torch.rand(50, 3, 12, 12) / 2
Detector(model, method="ks_boost").fit(reference)
Detector(model).fit(reference, model(reference).argmax(1)).save("detector.lw")
detector = Detector.load("detector.lw", model)
with detector.watch() as monitor:
    model(window)
    print(bool(monitor.alarm), "Shift detected" in detector.test(window).to_html())
"""
SMALL = "data.held_out=400 training.width=8 training.epochs=1 shifts.largest_epsilon=0.01"
SMALL += " protocol.reference_size=200 protocol.splits=2 protocol.windows=2 protocol.sizes=[20]"
SMALL += " protocol.clean_windows=20"


def run(folder, program, *arguments):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [folder / "env/bin" / program, *arguments]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def succeeds(folder, *command):
    done = run(folder, *command)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("src", "conf"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "prefect.yaml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *step], cwd=folder, check=True)
    return folder


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # Gigabytes, which pytest would keep.
        subprocess.run([sys.executable, "-m", "venv", f"{name}/env"], check=True)
        yield Path(name)


def test_from_a_wheel_and_then_from_git(repository, folder):
    install = ["pip", "install", "--quiet", "--no-compile"]
    succeeds(folder, "pip", "wheel", "--quiet", "--no-deps", repository)
    (wheel,) = folder.glob("*.whl")
    names = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {"py.typed", "LICENSE"} <= names
    succeeds(folder, *install, wheel, f"torch=={version('torch')}")
    assert succeeds(folder, "python", "-c", LIBRARY) == "True True\n"
    for command, extra in (("run", "pipelines"), ("serve", "orchestration")):
        assert f"the extra `{extra}`" in run(folder, "layerwatch", command).stderr

    succeeds(folder, "pip", "uninstall", "--yes", "layerwatch")
    succeeds(folder, *install, f"layerwatch[pipelines] @ git+file://localhost{repository}")
    small = ",".join(f"image.{setting}" for setting in SMALL.split())
    succeeds(folder, "layerwatch", "run", "--pipeline=image_shift", f"--params={small}")
    power = pd.read_csv(folder / "data/08_reporting/image_shift/local/power.csv")
    assert power.query("method == 'default' and shift == 'l_gn' and delta == 1")["power"].min() == 1
    for pipeline, extra in (("translation_shift", "translation"), ("robustness", "robustness")):
        assert f"the extra `{extra}`" in run(folder, "layerwatch", "run", "-p", pipeline).stderr
