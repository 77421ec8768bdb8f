import errno
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from lifecycle_support import PARAMETERS, deliver, noisy
from PIL import Image
from project_support import BIN, make_project, small_translation_project
from scipy import stats
from support import CHAT, NEWS, sentences
from translation_support import write_fsmt, write_parallel

from layerwatch import InputError, Result
from layerwatch.cli import main
from layerwatch.lifecycle import gates
from layerwatch.lifecycle.checking import Checks
from layerwatch.lifecycle.retraining_data import plans
from layerwatch.lifecycle.settings import Margins
from layerwatch.pipelines.tracks import open_track
from layerwatch.project import open_session


def opened(track, **overrides):
    with open_session("mine", {"lifecycle": {track: overrides}}) as session:
        return open_track(session.load_context(), track)


@pytest.fixture(scope="module")
def first_version(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("project"), PARAMETERS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        retraining = opened("image")
        retraining.promoted()
        return project, retraining.track.original()


@pytest.fixture
def retraining(first_version, tmp_path, monkeypatch):
    for folder in ("conf", "data"):
        shutil.copytree(first_version[0] / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    return opened("image")


@pytest.fixture
def old(first_version):
    return first_version[1]


@pytest.fixture
def inbox(retraining, tmp_path):
    (folder := tmp_path / "data/00_inbox/image/mine/arrivals").mkdir(parents=True)
    return folder.parent


def check(retraining):
    checked = Checks(retraining.settings).run(retraining.track, retraining.promoted())
    return (checked.entries or [None])[-1], checked.waiting


def test_each_file_is_tested_once_and_a_broken_one_waits(retraining, old, inbox):
    deliver(inbox / "arrivals/day/first.npz", old.gate.images[:100])
    Image.fromarray(old.gate.images[100, 0].numpy()).save(inbox / "arrivals/one.PNG")
    whole = (inbox / "arrivals/one.PNG").read_bytes()
    (inbox / "arrivals/cut.png").write_bytes(whole[:90])
    (inbox / "arrivals/cut.npz").write_bytes((inbox / "arrivals/day/first.npz").read_bytes()[:900])
    (inbox / "arrivals/Thumbs.db").write_bytes(b"x")
    entry, waiting = check(retraining)
    assert entry["files"] == {"day/first.npz": 100, "one.PNG": 1}
    assert not entry["shifted"]
    assert waiting.keys() == {"cut.png", "cut.npz"}
    assert check(retraining)[0] is None
    Image.fromarray(old.gate.images[101, 0].numpy()).save(inbox / "arrivals/cut.png")
    os.utime(inbox / "arrivals/one.PNG", (1, 1))
    assert check(retraining)[0]["files"] == {"cut.png": 1}
    shutil.copy(inbox / "arrivals/one.PNG", inbox / "arrivals/copy.png")
    (inbox / "arrivals/day").rename(inbox / "arrivals/moved")
    assert check(retraining)[0] is None


def test_a_fresh_file_is_left_to_settle(retraining, old, inbox):
    deliver(inbox / "arrivals/a.npz", old.gate.images[:10])
    patient = opened("image", checking={"settle_seconds": 600})
    assert check(patient) == (None, {"a.npz": "may still be being written"})


def test_two_checks_at_once_count_nothing_twice(retraining, old, inbox):
    for index in range(4):
        deliver(inbox / f"arrivals/{index}.npz", old.gate.images[index::12])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, [retraining] * 3))
    assert [entry["examples"] for entry in Checks(retraining.settings).history.entries()] == [200]
    assert len((Checks(retraining.settings).location / "states").files()) == 1


def no_attacks(subject, examples):
    """They take most of a promotion's time, and the story with labels runs them."""
    return {}


def fail_write(monkeypatch, turn):
    """The disk is full at the write of this number."""
    real, calls = os.fsync, iter(range(99))

    def fsync(descriptor):
        if next(calls) == turn:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("turn", range(5))
def test_a_full_disk_skips_no_file(retraining, old, inbox, monkeypatch, turn):
    deliver(inbox / "arrivals/a.npz", noisy(old.gate.images[:50], 0))
    before = Checks(retraining.settings).location.files()
    fail_write(monkeypatch, turn)
    with pytest.raises(OSError, match="No space"):
        check(retraining)
    assert Checks(retraining.settings).location.files() == before
    assert check(retraining)[0]["files"] == {"a.npz": 50}


def test_evidence_adds_up_over_checks_of_one_image(retraining, old, inbox):
    for index in range(12):
        deliver(inbox / f"arrivals/{index}.npz", noisy(old.gate.images[index : index + 1], index))
        if check(retraining)[0]["shifted"]:
            break
    assert 1 < index < 11
    (entry,), store = Checks(retraining.settings).unannounced(), Path(retraining.settings.store)
    result = Result.load(store / entry["result"])
    assert (result.shifted, result.size, result.effect) == (True, index + 1, entry["effect"])
    assert f"{index}.npz, example 0" in result.suspect_names
    assert result.headline in (store / entry["report"]).read_text()
    assert result.headline.startswith("Shift at")


@pytest.mark.parametrize("checks", [1, 4])
def test_a_burst_in_a_backlog_is_found_however_it_is_divided(retraining, old, inbox, checks):
    images = old.training.images[:3000].clone()
    images[2800:2830] = 255 - images[2800:2830]
    for index, part in enumerate(images.split(750)):
        deliver(inbox / f"arrivals/{index}.npz", part)
        entry = check(retraining)[0] if checks > 1 or index == 3 else {"shifted": False}
        assert entry["shifted"] == (index == 3)
    alarm = Result.load(Path(retraining.settings.store) / entry["result"])
    assert 2800 <= alarm.at < 2830
    assert sum(name.startswith("3.npz, example 5") for name in alarm.suspect_names) >= 9


def test_sorted_files_and_repeats_start_no_retraining(retraining, old, inbox):
    deliver(inbox / "arrivals/a.npz", old.gate.images[old.gate.labels.argsort()])
    deliver(inbox / "arrivals/b.npz", torch.zeros_like(old.gate.images[:64]))
    assert not check(retraining)[0]["shifted"]
    deliver(inbox / "arrivals/c.npz", old.gate.images[:1].expand(400, -1, -1, -1))
    entry = check(retraining)[0]
    assert (entry["shifted"], entry["resembles"], entry["retrain"]) == (True, "repeats", False)
    assert "Nothing to learn from" in retraining.run().notes[-1]


def audited(model):
    printed = CliRunner().invoke(main, ["audit", "--env=mine", "--json", f"--model={model}"]).stdout
    return {one["name"]: (one["answer"], one["source"]) for one in json.loads(printed)["questions"]}


@pytest.mark.parametrize(
    ("rate", "least", "most"), [(0.05, 0.95, 1), (0.1, 0, 0.15), (0.15, 0, 0.002)]
)
def test_the_gate_on_false_alarms_holds_alpha(rate, least, most):
    def passes(alarms):
        figures = {"pool": 200, "clean_windows": 200, "false_alarms": alarms / 200}
        return gates.false_alarms(figures, figures, 0.05, Margins()).passed

    assert least <= sum(stats.binom.pmf(k, 200, rate) for k in range(201) if passes(k)) <= most


def test_renumbered_classes_are_never_trained_on(retraining, old, inbox):
    deliver(inbox / "labelled/a.npz", noisy(old.training.images[:99], 1), old.training.labels[:99])
    renumbered = replace(old, gate=replace(old.gate, labels=(old.gate.labels + 2) % 10))
    retraining.track.original = lambda: renumbered
    with pytest.raises(InputError, match="number the classes otherwise"):
        retraining.run()


def test_the_story_with_labels(retraining, old, inbox, monkeypatch):
    first = retraining.promoted()
    deliver(inbox / "arrivals/a.npz", noisy(old.gate.images[:300], 0))
    entry = check(retraining)[0]
    assert (entry["shifted"], entry["harmful"], entry["retrain"]) == (True, True, True)
    new, rows = noisy(old.training.images[:1500], 1), [*range(1500), 0]
    deliver(inbox / "labelled/a.npz", new[rows], old.training.labels[rows])

    idle = opened("image", retraining={"epochs": 1, "learning_rate": 3.0}).run()
    assert (idle.promoted, idle.gates[1].passed) == (False, False)
    with monkeypatch.context() as patch:
        fail_write(patch, 1)
        patch.setattr(retraining.track, "measure", no_attacks)
        with pytest.raises(OSError, match="No space"):
            retraining.run()
    assert retraining.promoted() == first

    outcome = retraining.run()
    assert outcome.promoted, outcome.gates
    assert b"a.npz,1500,duplicate" in (outcome.version.location / "changes.csv").read()
    assert audited(first.name)["can_roll_back"] == (False, "there is no earlier version")
    assert audited(first.name)["data_clean"] == (False, "no evidence")
    assert audited("promoted")["can_roll_back"][0]
    assert "examples" in audited("promoted")["data_clean"][1]
    assert outcome.gates[3].needed <= 1.5 * 0.05
    assert [gate.gate for gate in outcome.gates] == [
        "new data",
        "old data",
        "power",
        "false alarms",
    ]
    deliver(inbox / "arrivals/b.npz", noisy(old.gate.images[300:], 2))
    assert not check(retraining)[0]["shifted"]
    assert "Nothing to learn from" in retraining.run().notes[-1]

    weights = (first.location / "weights.lw").read()
    (first.location / "weights.lw").delete()
    assert "lost its weights.lw" in audited("promoted")["can_roll_back"][1]
    assert CliRunner().invoke(main, ["rollback", "--env=mine"]).exit_code == 2
    (first.location / "weights.lw").write(weights)
    rolled = CliRunner().invoke(main, ["rollback", "--env=mine"])
    assert first.name in rolled.output
    assert retraining.promoted() == first
    assert CliRunner().invoke(main, ["rollback", "--env=mine"]).exit_code == 2
    assert outcome.version.name in CliRunner().invoke(main, ["versions", "--env=mine"]).output


def test_without_labels_it_trains_on_the_resembled_corruption(retraining, old, inbox):
    retraining.track.measure = no_attacks
    deliver(inbox / "arrivals/a.npz", noisy(old.gate.images[:400], 0))
    assert check(retraining)[0]["resembles"] == "noise"
    outcome = retraining.run()
    assert outcome.gates[0].gate == "old data under noise"
    assert outcome.gates[0].current < outcome.gates[1].current - 0.02
    assert outcome.gates[2].gate == "new data, estimated"
    assert "only estimated" in outcome.notes[0]
    assert outcome.promoted, outcome.gates


def test_a_new_reference_alone_is_no_repair(retraining, old, inbox):
    deliver(inbox / "arrivals/a.npz", noisy(old.gate.images[:400], 0))
    check(retraining)
    retraining.track.train = lambda weights, examples, settings: weights
    outcome = retraining.run()
    assert not outcome.promoted
    assert not outcome.gates[0].passed


@pytest.mark.parametrize("margin", [0.01, 1])
def test_without_labels_an_adapted_network_meets_the_same_gates(retraining, old, inbox, margin):
    deliver(inbox / "arrivals/a.npz", 90 + old.training.images[:1000] // 3)
    assert check(retraining)[0]["harmful"]
    retraining.track.measure = no_attacks
    retraining.track.train = lambda weights, examples, settings: weights
    margins = replace(retraining.settings.margins, loss_on_old=margin)
    outcome = replace(retraining, settings=replace(retraining.settings, margins=margins)).run()
    assert outcome.version.facts["adapted"]
    passed = {gate.gate: gate.passed for gate in outcome.gates}
    assert passed["new data, estimated"]
    assert outcome.promoted is passed["old data"] is (margin == 1), outcome


def test_new_content_waits_for_labels(retraining, old):
    learnt, shift = torch.zeros(0).long(), {"resembles": "new content"}
    assert plans(retraining.track, old, old.gate[:0], learnt, shift) == []


def test_no_example_is_both_trained_on_and_held_out(retraining, old):
    new = replace(old.training[:400], images=noisy(old.training.images[:400], 0))
    (data,) = plans(retraining.track, old, new, new[:100].fingerprints(), None)
    for held_out in (data.old_gate, data.new_gate, data.new_reference, old.reference):
        assert not torch.isin(held_out.fingerprints(), data.training.fingerprints()).any()


def test_a_network_of_ones_own_in_the_image_track(tmp_path, monkeypatch, digits):
    monkeypatch.chdir(tmp_path)
    for folder, rows in (
        ("parts", range(600)),
        ("data/00_inbox/image/mine/labelled", range(600, 606)),
    ):
        for row in rows:
            path = Path(folder, ["cracked", "whole"][row % 2], f"{row}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(digits.images[row, 0].numpy() // (1 + row % 2)).save(path)
    Path("nets.py").write_text(
        "from torch import nn\nnet = nn.Sequential(nn.Flatten(), nn.Linear(784, 2))"
    )
    weights = {"1.weight": torch.zeros(2, 784), "1.bias": torch.tensor([-1.0, 0])}
    weights["1.weight"][0] = 0.014
    torch.save(weights, "net.pt")
    own = {"data": {"held_out": None}, "model": {"name": "nets.py:net", "weights": "net.pt"}}
    source = {"type": "layerwatch.datasets.images.ImageSetDataset", "source": "parts"}
    make_project(tmp_path, PARAMETERS | {"image": own}, {"image.source": source})
    retraining = opened("image")
    assert not [note for note in retraining.run().notes if "Left out" in note]
    first = retraining.promoted()
    assert opened("image").promoted() == first
    torch.save(weights | {"1.bias": torch.tensor([-1.1, 0])}, "net.pt")
    assert opened("image").promoted().load("weights")["1.bias"][0] == pytest.approx(-1.1)
    assert "replaced" in retraining.versions.promotions.last()["reason"]
    Path(retraining.settings.labelled, "cracked").rename(Path(retraining.settings.labelled, "bad"))
    Path(retraining.settings.labelled, "whole").rename(Path(retraining.settings.labelled, "good"))
    with pytest.raises(InputError, match="6 labelled files cannot be used"):
        retraining.run()


def test_versions_prints_nothing_else(retraining):
    done = subprocess.run([BIN / "layerwatch", "versions", "--env=mine"], capture_output=True)
    assert (done.stdout.count(b"\n"), done.stderr) == (1, b"")


def test_a_promotion_on_stale_gates_is_refused(retraining):
    versions = retraining.versions
    seen, rivals = versions.promotions.last(), [versions.store({}, {}, {}) for _ in range(2)]
    assert [versions.promote(one, seen, "test") for one in rivals] == [True, False]
    assert versions.promoted() == rivals[0]


def test_the_story_with_text(tmp_path, monkeypatch):
    monkeypatch.chdir(small_translation_project(tmp_path, f"hf:{write_fsmt(tmp_path / 'fsmt', 8)}"))
    training = {"epochs": 6, "batch_size": 16, "learning_rate": 0.005}
    retraining = opened("translation", checking={"settle_seconds": 0}, retraining=training)
    inbox = tmp_path / "data/00_inbox/translation/mine"
    for folder in ("arrivals", "labelled"):
        (inbox / folder).mkdir(parents=True)
    with (inbox / "arrivals/log.txt").open("w", buffering=1) as log:
        log.write("\n".join(sentences(NEWS, 30, 4)) + "\n")
        assert not check(retraining)[0]["shifted"]
        log.write("\n".join(sentences(CHAT, 150, 5)) + "\n")
    entry = check(retraining)[0]
    assert (entry["files"], entry["harmful"], entry["retrain"]) == ({"log.txt": 150}, None, True)
    write_parallel(inbox / "labelled/chat.en", CHAT, 800, 6)
    (inbox / "labelled/alone.en").write_text("lol\n")
    outcome = retraining.run()
    assert outcome.promoted, outcome.gates
    assert "Left out alone.en" in outcome.notes[0]
    (inbox / "arrivals/next.txt").write_text("\n".join(sentences(CHAT, 100, 7)))
    assert not check(retraining)[0]["shifted"]
