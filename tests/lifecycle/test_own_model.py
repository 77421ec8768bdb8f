"""A user's own model, operated from the command alone."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from own_support import MODEL, RETRAINING, loans, network, quality, run, save
from PIL import Image
from support import CHAT, NEWS, sentences, text_model, tokenizer

from layerwatch import Detector, History

pytestmark = pytest.mark.usefixtures("lender")

CHECK = f"check in --history h {MODEL}"


def unlabelled(*arguments, **keywords):
    return loans(*arguments, **keywords).drop(columns="repaid")


def test_the_whole_story(hook):
    check = f"{CHECK} --webhook {hook.url} --segment branch"
    save(unlabelled(300, 1), "in/1.csv")
    assert run(check).startswith("No shift detected in 300 examples")
    assert run(check) == "Nothing is new.\n"
    save(unlabelled(400, 2, broken=1), "in/2.csv")
    assert "income: median from" in run(check, 1)
    (alert,) = hook.alerts
    assert "The inputs have shifted" in alert["text"]
    assert "income" in alert["text"]
    assert History("h").result().suspect_names[0].startswith("L2-")

    save(late := loans(400, 2, broken=1), "labelled/2.csv")
    run(f"{check} --late-labels labelled")
    model = network()
    model.load_state_dict(torch.load("weights.pt"))
    inputs = torch.tensor(late.iloc[:, 3:6].to_numpy("f4")), torch.tensor(late["repaid"])
    table = History("h").table()
    assert table["true_accuracy"][1] == pytest.approx(quality(model, *inputs).double().mean())
    assert (table["shifted"].tolist(), table["labelled"].tolist()) == ([False, True], [0, 400])

    more = loans(1600, 3, broken=1)
    save(pd.concat([more, more[:1].assign(loan_id="again")]), "labelled/3.csv")
    retrain = f"retrain labelled --history h {MODEL} --webhook {hook.url}"
    idle = RETRAINING.replace("own_support:train", "own_support:quality")
    assert "Rejected" in run(f"{retrain} {idle}", 1)
    version = run(f"{retrain} {RETRAINING}").split()[-1]
    assert version in hook.alerts[-1]["text"]
    assert "3.csv,1600,duplicate" in Path("h/versions", version, "changes.csv").read_text()
    model.load_state_dict(History("h").weights())
    assert quality(model, *inputs).double().mean() > table["true_accuracy"][1] + 0.2

    save(unlabelled(400, 4, broken=1), "in/4.csv")
    assert run(check).startswith("No shift")
    audited = json.loads(run("audit --history h --json"))["questions"]
    assert {one["name"] for one in audited if one["answer"]} >= {"can_roll_back", "shift_monitored"}
    assert run("rollback --history h").count("\n") == 1
    assert run("versions --history h").count("\n") == 3
    save(unlabelled(400, 5, broken=1), "in/5.csv")
    run(check, 1)
    run("dashboard h --out page.html")
    page = Path("page.html").read_text()
    assert all(word in page for word in ('"promotion"', '"rollback"', "&lt;b&gt;south"))
    assert "<b>south" not in page


def test_it_needs_neither_kedro_nor_prefect():
    save(unlabelled(50, 1), "in/1.csv")
    program = "import sys; sys.modules.update(kedro=None, prefect=None)\n"
    program += "from layerwatch.cli import main; main()"
    tests = {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", program, *CHECK.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | tests)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_table_is_replayed_period_by_period(hook):
    year = pd.concat([loans(1200, 0, days=8), loans(600, 8, broken=0.25, days=4)])
    save(year.sample(frac=1, random_state=0), "year.csv")
    line = f"check year.csv --history h {MODEL} --segment branch --webhook {hook.url}"
    assert "1,800 examples in 12 periods; 4 had shifted" in run(line, 1)
    table = History("h").table()
    assert table["time"].tolist() == list(pd.date_range("2026", periods=12, tz="UTC"))
    assert table["shifted"].tolist() == [False] * 8 + [True] * 4
    assert table["true_accuracy"][:8].mean() > table["true_accuracy"][8:].mean() + 0.05
    assert len(hook.alerts) <= 2
    (size, south), (_, north) = (
        History("h").periods()[-1]["segments"][x] for x in ("<b>south", "north")
    )
    assert (south, north < 15) == (size, True)
    assert run(line) == "Nothing is new.\n"


def test_each_example_counts_once(tmp_path):
    save(log := unlabelled(60, 1), "in/log.csv")
    (tmp_path / "elsewhere").mkdir()
    Path("in/linked").symlink_to(tmp_path / "elsewhere")
    Path("in/linked/loop").symlink_to(tmp_path / "in")
    np.save("in/linked/a.npy", torch.randn(30, 3).numpy())
    os.utime("in/linked/a.npy", (tomorrow := time.time() + 86_400, tomorrow))
    run(CHECK)
    shutil.copy2("in/log.csv", "in/copy.csv")
    Path("in/linked/a.npy").rename("in/moved.npy")
    assert run(CHECK) == "Nothing is new.\n"
    save(log := pd.concat([log, unlabelled(20, 2)]), "in/log.csv")
    run(CHECK)
    Path("in/log.csv").unlink()
    save(pd.concat([log, unlabelled(10, 3)]), "in/log.1.csv")
    run(CHECK)
    assert History("h").table()["examples"].tolist() == [90, 20, 10]


def test_a_bad_file_holds_up_no_other(hook):
    check = f"{CHECK} --webhook {hook.url}"
    save(unlabelled(40, 1).drop(columns="debt"), "in/short.csv")
    np.savez("in/wide.npz", x=np.zeros((5, 4)))
    assert "wide.npz waits" in run(check, 2)
    save(unlabelled(40, 2).assign(age=[0] * 7 + [None] * 33), "in/holes.csv")
    save(unlabelled(40, 3), "in/good.csv")
    assert "holes.csv waits: L2-7 holds NaN" in run(check)
    run(check)
    assert [alert["kind"] for alert in hook.alerts] == ["refusal"] * 2
    save(unlabelled(40, 1), "in/short.csv")
    run(check)
    assert History("h").table()["examples"].tolist() == [40, 40]


def test_an_outage_loses_no_alert(hook):
    check = f"{CHECK} --webhook {hook.url}"
    save(unlabelled(200, 1, broken=1), "in/1.csv")
    hook.statuses += [503] * 5
    assert "/key" not in run(check, 1)
    assert not hook.alerts
    run(check)
    run(check)
    assert [alert["kind"] for alert in hook.alerts] == ["shift"]


def test_silence_and_failures_are_told_once(hook):
    check = f"{CHECK} --webhook {hook.url} --silence-hours 1e-9"
    for _ in range(2):
        assert "The folder in is missing" in run(check, 2)
    assert "Needs attention" in History("h").dashboard()
    Path("in").mkdir()
    for _ in range(2):
        assert "No new data has arrived" in run(check)
    torch.save(network().state_dict(), "weights.pt")
    assert "different weights" in run(check, 2)
    assert [alert["kind"] for alert in hook.alerts] == ["failure", "silence", "failure"]


def test_images_text_and_data_alone(digits):
    for at, image in enumerate(digits.images[:130, 0].numpy()):
        path = Path("usual" if at < 100 else f"photos/camera{at % 2}", f"{at}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image if at < 100 else 255 - image).save(path)
    run("fit usual --model support:cnn")
    assert "brightness" in run(
        "check photos --history a --model support:cnn --segment subfolders", 1
    )
    assert History("a").periods()[0]["segments"].keys() == {"camera0", "camera1"}

    text_model().save_pretrained("model")
    tokenizer().save_pretrained("model")
    Path("news.txt").write_text("\n".join(sentences(NEWS, 200, 0)))
    Path("chat.txt").write_text("\n".join(sentences(CHAT, 60, 0)))
    run("fit news.txt --model hf:model")
    assert "more of:" in run("check chat.txt --history b --model hf:model", 1)

    run("fit old.csv --labels repaid")
    save(unlabelled(99, 1).assign(branch="west"), "in/1.csv")
    assert "west (new)" in run("check in --history c", 1)
    run("check in --history in/c", 2)


def test_a_monitor_writes_the_same_record():
    model = network().eval()
    model.load_state_dict(torch.load("weights.pt"))
    with Detector.load("detector.lw", model).watch(history="h") as monitor:
        for rows in torch.cat([torch.randn(800, 3), torch.randn(1200, 3) + 3]).split(16):
            model(rows)
    table = History("h").table()
    assert (table["examples"].sum(), monitor.faults) == (2000, 0)
    assert table["examples"][0] == pytest.approx(800, abs=20)
    assert table["shifted"].tolist() == [False, True, True]
    assert table["effect"][0] < 0.1 < table["effect"][2]
    save(unlabelled(50, 1), "in/1.csv")
    run(CHECK)
    assert len(History("h").table()) == 4


def test_init_writes_a_project_for_that_model_alone(monkeypatch):
    run(f"init site {MODEL} --detector detector.lw")
    deployments = yaml.safe_load(Path("site/prefect.yaml").read_text())["deployments"]
    assert [(one["entrypoint"], one["name"]) for one in deployments] == [
        ("layerwatch.flows.lifecycle.check", "own")
    ]
    assert "already has" in run(f"init site {MODEL}", 2)
    monkeypatch.chdir("site")
    save(unlabelled(50, 1), "arrivals/1.csv")
    assert run("check").startswith("No shift detected in 50")
    assert run("versions") == "No version has been promoted.\n"
