import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from lifecycle_support import deliver, noisy
from project_support import browse
from support import CHAT, sentences
from translation_support import write_parallel

pytestmark = pytest.mark.slow


def test_a_scheduled_check_finds_a_shift_and_retraining_repairs_it(site, digits):
    inbox = site.project / "data/00_inbox/image/mine"
    store = site.project / "data/09_lifecycle/image/mine"

    def entries(journal):
        return [json.loads(path.read_text()) for path in sorted((store / journal).glob("*.json"))]

    # The pipeline holds out the last 1,200 digits of this order.
    deliver(inbox / "labelled/a.npz", noisy(digits.images[:1500], 1), digits.labels[:1500])
    deliver(inbox / "arrivals/a.npz", noisy(digits.images[-600:-300], 2))
    schedules = f"/deployments/{site.deployment('check/image')}/schedules"
    soon = (datetime.now(UTC) + timedelta(seconds=20)).isoformat()
    site.api.post(
        schedules, json=[{"schedule": {"interval": 3600, "anchor_date": soon}}]
    ).raise_for_status()
    (checked,) = site.until(lambda: site.runs("check/image", "COMPLETED"))
    assert checked["auto_scheduled"]
    assert entries("checks")[0]["harmful"]

    (retrained,) = site.until(lambda: site.runs("retrain/image", "COMPLETED"))
    assert retrained["created_by"]["type"] == "AUTOMATION"
    assert len(entries("promotions")) == 2, site.logs(retrained["id"])

    deliver(inbox / "labelled/b.npz", noisy(digits.images[1500:2000], 3), digits.labels[1500:2000])
    reckless = {"lifecycle": {"image": {"retraining": {"epochs": 1, "learning_rate": 3.0}}}}
    deliver(inbox / "arrivals/b.npz", noisy(digits.images[-300:], 4))
    worse, next_check = site.start("retrain/image", params=reckless), site.start("check/image")
    assert "Rejected" in site.finish(worse)
    site.finish(next_check)
    assert len(entries("promotions")) == 2
    assert [(one["files"], one["shifted"]) for one in entries("checks")] == [
        ({"a.npz": 300}, True),
        ({"b.npz": 300}, False),
    ]
    keys = {artifact["key"] for artifact in site.ask("/artifacts/filter")}
    assert {"image-checks", "image-shift", "image-gates", "image-retraining"} <= keys


def test_a_trained_translator_is_checked_and_retrained(site):
    inbox = site.project / "data/00_inbox/translation/mine"
    for folder in ("arrivals", "labelled"):
        (inbox / folder).mkdir(parents=True)
    write_parallel(inbox / "labelled/chat.en", CHAT, 800, 6)
    (inbox / "arrivals/chat.txt").write_text("\n".join(sentences(CHAT, 150, 5)))
    site.finish(site.start("check/translation"))
    (retrained,) = site.until(lambda: site.runs("retrain/translation", "COMPLETED"))
    assert retrained["created_by"]["type"] == "AUTOMATION"
    promotions = site.project / "data/09_lifecycle/translation/mine/promotions"
    assert len(list(promotions.glob("*.json"))) == 2, site.logs(retrained["id"])


def test_stages_run_on_their_pools_survive_a_killed_worker_and_resume(site):
    small = {"image": {"data": {"held_out": 400}}}
    run = site.start("run-pipeline/image", params=small)
    (victim,) = site.until(lambda: site.runs("run-stage/gpu", "RUNNING"))
    for process in [*site.gpu.children(recursive=True), site.gpu]:
        process.kill()
    site.gpu_worker.enter_context(site.worker("gpu"))
    site.finish(run, 900)
    assert [one["id"] for one in site.runs("run-stage/gpu", "CRASHED")] == [victim["id"]]
    ran = {}
    for pool in ("cpu", "gpu"):
        for stage in site.runs(f"run-stage/{pool}", "COMPLETED"):
            logs = site.logs(stage["id"])
            assert "Running node" in logs
            ran[stage["name"].removeprefix("image.")] = re.search(r"on (\S+)", logs)[1]
    on_gpu = {stage for stage, worker in ran.items() if worker == "the-gpu-worker"}
    assert on_gpu == {"train_model", "corrupt", "extract_activations", "evaluate_power"}
    assert len(ran) == 9
    keys = {artifact["key"] for artifact in site.ask("/artifacts/filter")}
    assert {"image-summary", "image-report", "image-figures-power-png"} <= keys

    small["image"]["saved_method"] = "bbsd"
    logs = site.finish(site.start("run-pipeline/image", params=small, on_pools=False))
    skipped = set(re.findall(r"image\.(\w+) is finished already", logs))
    assert skipped == {"ingest", "train_model", "corrupt", "extract_activations", "filter_sensors"}


def test_the_ui_lists_the_deployments(site, tmp_path):
    page = browse(f"{site.url}/deployments", tmp_path, "--virtual-time-budget=15000")
    assert "run-pipeline" in page
    assert "retrain" in page
