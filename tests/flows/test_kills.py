"""Kill a run in the middle of each stage. The next run goes on from there."""

import json
import sys

import pytest
from lifecycle_support import deliver, noisy

from layerwatch.files.locations import Location
from layerwatch.lifecycle.versions import Versions

pytestmark = pytest.mark.slow

# Dies as `kill -9` would, once a file whose path holds the first argument is written but not named.
RUN = """
import os, pathlib, signal, sys
from layerwatch.flows.lifecycle import check, retrain
from layerwatch.flows.pipelines import run_pipeline

def mortal(step, named):
    def run(first, second):
        if sys.argv[1] in str((first, second)[named]):
            os.kill(os.getpid(), signal.SIGKILL)
        return step(first, second)
    return run

pathlib.Path.replace = mortal(pathlib.Path.replace, 1)
pathlib.Path.hardlink_to = mortal(pathlib.Path.hardlink_to, 0)
if sys.argv[2] == "pipeline":
    small = {"image": {"data": {"held_out": 400}}}
    print(run_pipeline("image_shift", "mine", small, on_pools=False))
else:
    {"check": check, "retrain": retrain}[sys.argv[2]](env="mine")
"""
A_FILE_OF_EACH_STAGE = (
    "held_out weights.lw corrupted readings kept_sensors detector.lw importance.csv summary.csv "
    "report.html"
)


def run(site, store, fatal, flow):
    with site.running(
        "killed", sys.executable, "-c", RUN, fatal, flow, LAYERWATCH_STORE=str(store)
    ) as process:
        assert process.wait(400) == (0 if fatal == "never" else -9), process.log.read_text()
        return process.log.read_text()


def test_a_pipeline_killed_in_each_stage_completes(site, tmp_path):
    for name in A_FILE_OF_EACH_STAGE.split():
        run(site, tmp_path, name, "pipeline")
    assert run(site, tmp_path, "never", "pipeline").count("'skipped'") >= 7
    assert (tmp_path / "08_reporting/image_shift/mine/report.html").exists()


def test_a_killed_check_or_retraining_loses_nothing(site, tmp_path, digits):
    inbox, store = tmp_path / "00_inbox/image/mine", tmp_path / "09_lifecycle/image/mine"
    deliver(inbox / "arrivals/a.npz", digits.images[-100:])
    for fatal in ("/checks/", "never"):
        run(site, tmp_path, fatal, "check")
    assert [json.loads(one.read_text())["files"] for one in store.glob("checks/*.json")] == [
        {"a.npz": 100}
    ]
    deliver(inbox / "labelled/a.npz", noisy(digits.images[:1500], 1), digits.labels[:1500])
    versions = Versions(Location(str(store)))
    first = versions.promoted()
    run(site, tmp_path, "detector.lw", "retrain")
    assert versions.promoted() == first
    assert first.load("detector").accuracy is not None
    run(site, tmp_path, "never", "retrain")
    assert versions.promoted().facts["parent"] == first.name
