"""The real `kedro run`, in a copy of the project's configuration."""

import json
import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import support
import yaml
from project_support import BIN, ROOT, browse, examples, kedro_run, make_project, pictures_shown

from layerwatch import Detector

SMALL_GRID = {
    "reference_size": 300,
    "splits": 2,
    "windows": 2,
    "clean_windows": 40,
    "sizes": [20, 10_000],
}


def run_project(project, parameters, catalog=None):
    return kedro_run(make_project(project, {"image": parameters}, catalog), "image_shift")


@pytest.fixture(scope="module")
def reporting(tmp_path_factory):
    parameters = {
        "data": {"held_out": 600},
        "training": {"width": 8, "epochs": 1},
        "shifts": {"largest_epsilon": 0.1},
        "protocol": SMALL_GRID,
    }
    return run_project(tmp_path_factory.mktemp("project"), parameters)


def test_the_power_table_covers_the_grid(reporting):
    power = pd.read_csv(reporting / "power.csv")
    assert list(power.columns) == ["method", "shift", "delta", "n", "runs", "power"]
    assert {
        "default",
        "default_blind",
        "ks_boost",
        "ks_boost_gn",
        "ks_boost_img",
        "bbsd",
        "bbsd_full",
        "odin",
    } <= set(power["method"])
    assert set(power.groupby("method").size()) == {(10 * 3 + 1) * 2}
    means = power.query("shift != 'none'").groupby("method")["power"].mean()
    assert means["default"] > means["bbsd_full"] + 0.1
    assert power.query("shift == 'none' and n == 20")["power"].mean() < 0.1


def test_harm_and_importance(reporting):
    harm = pd.read_csv(reporting / "harm.csv").query("delta == 1").set_index("shift")["harmful"]
    assert (harm["l_img"], harm["s_gn"]) == (True, False)
    shares = pd.read_csv(reporting / "importance.csv").groupby("method")["importance"].sum()
    assert list(shares) == pytest.approx([1, 1, 1])


def test_accuracy_and_delays(reporting):
    accuracy = pd.read_csv(reporting / "accuracy.csv")
    assert accuracy["estimate"].corr(accuracy["accuracy"]) > 0.8
    delays = pd.read_csv(reporting / "delays.csv").set_index(["shift", "delta"])
    assert delays.loc[("l_gn", 1), "median_delay"] <= 20
    assert delays.loc[("none", 0), "caught"] == 0


def test_filmed_digits_raise_no_false_alarms_and_their_shift_is_found(reporting):
    traffic = pd.read_csv(reporting / "traffic.csv").set_index(["stream", "n"])
    assert traffic["run_length"].between(8, 30).all()
    assert traffic.loc[("none", 30), "flagged"] <= 0.1
    assert traffic.loc[("none", 30), "alarms"] == 0
    assert traffic.loc[("dimmed", 300), "flagged"] == 1
    assert traffic.loc[("dimmed", 300), "slowest_alarm"] < 1000


def test_the_run_leaves_a_detector_and_a_stage_runs_alone(reporting, digits, monkeypatch):
    project = reporting.parents[3]
    models = project / "data/06_models/image_shift/mine"
    saved = (models / "detector.lw").stat().st_mtime_ns
    kedro_run(project, "fit_aggregator")
    assert (models / "detector.lw").stat().st_mtime_ns > saved
    monkeypatch.chdir(project)
    (code,) = examples(ROOT / "docs/pipeline.md", "python")
    exec(code.replace("/local", "/mine"), made := {})
    assert made["detector"].test(1 - digits.images[:20] / 255).shifted


@pytest.mark.slow
def test_a_users_model_and_data_by_configuration(tmp_path, digits):
    np.savez(tmp_path / "own.npz", images=digits.images[:500, 0], labels=digits.labels[:500])
    base = yaml.safe_load((ROOT / "conf/base/parameters.yml").read_text())["image"]["methods"]
    parameters = {
        "data": {"held_out": None},
        "model": {"name": f"{support.__file__}:cnn", "mean": [0.1], "deviation": [0.3]},
        "methods": dict.fromkeys(base.keys() - {"default", "bbsd"}),
        "shifts": {"largest_epsilon": 0.02},
        "protocol": SMALL_GRID,
    }
    source = {"type": "layerwatch.datasets.images.ImageSetDataset", "source": "own.npz"}
    reporting = run_project(tmp_path, parameters, {"image.source": source})
    assert set(pd.read_csv(reporting / "power.csv")["method"]) == {"default", "bbsd"}
    detector = Detector.load(
        tmp_path / "data/06_models/image_shift/mine/detector.lw", support.cnn()
    )
    assert detector.test(digits.images[1000:1020] / 255).shifted
    assert detector.test((digits.images[1000:1020] / 255 - 0.1) / 0.3).p_value > 0.002


@pytest.mark.slow
def test_the_report_shows_every_picture_in_a_browser(reporting, tmp_path):
    assert pictures_shown(reporting / "report.html", tmp_path) == 4 + 11 * 6


@pytest.mark.slow
def test_kedro_viz_shows_both_tracks_with_layers_and_previews(reporting, tmp_path):
    project = reporting.parents[3]
    # The static build asks no other host for anything.
    build = [BIN / "kedro", "viz", "build", "--include-previews"]
    subprocess.run(build, cwd=project, env=os.environ | {"KEDRO_ENV": "mine"}, check=True)
    graph = json.loads((project / "build/api/pipelines/both_tracks").read_text())
    assert graph["layers"][0] == "raw"
    assert graph["layers"][-1] == "reporting"
    assert {"image.corrupt", "translation.corrupt"} <= graph["modular_pipelines"].keys()
    previews = {
        node["name"]: json.loads((project / "build/api/nodes" / node["id"]).read_text())
        for node in graph["nodes"]
        if node["name"] in ("image.summary", "image.figures")
    }
    assert "power" in previews["image.summary"]["preview"]["columns"]
    assert previews["image.figures"]["preview_type"] == "ImagePreview"
    files = partial(SimpleHTTPRequestHandler, directory=project / "build")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/?pid=both_tracks&expandAllPipelines=false"
        page = browse(url, tmp_path, "--virtual-time-budget=15000")
        server.shutdown()
    assert page.count("pipeline-node--") >= 4
    assert "translation" in page
