import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import torch
from click.testing import CliRunner
from PIL import Image

from layerwatch import Detector
from layerwatch.cli import main


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, *more):
    return CliRunner().invoke(main, [*line.split(), *more])


def save_images(folder, images):
    Path(folder).mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image[0].numpy()).save(f"{folder}/{index:03}.png")


def test_image_folders_from_fit_to_report(digits):
    torch.save({"state_dict": support.cnn().state_dict()}, "weights.pt")
    window = digits.images[300:330].clone()
    save_images("reference", digits.images[:300])
    save_images("clean", window)
    window[20:] = 255 - window[20:]
    save_images("shifted", window)
    model = "--model", f"{support.__file__}:cnn", "--weights", "weights.pt"

    assert run("fit reference --mean 0.1 --std 0.3", *model).exit_code == 0
    clean = run("check clean --json", *model)
    shifted = run("check shifted --json --report report.html", *model)

    assert (run("check reference", *model).exit_code, shifted.exit_code) == (0, 1)
    library = Detector.load("detector.lw", support.cnn())
    expected = library.test((digits.images[300:330] / 255 - 0.1) / 0.3)
    assert json.loads(clean.stdout)["p_value"] == expected.p_value
    worst = json.loads(shifted.stdout)["suspects"][0]["name"]
    assert worst >= "020.png"
    assert worst in Path("report.html").read_text()


def test_a_table_is_checked_by_its_column_names():
    frame = pd.DataFrame(torch.randn(340, 3).numpy() * [1, 5, 25], columns=["a", "b", "c"])
    frame[:300].assign(label=1).to_csv("reference.csv")
    frame[300:].to_parquet("window.parquet")
    frame[300:][["c", "a", "b"]].rename(columns=str.upper).to_csv(
        "window.csv", sep=";", decimal=","
    )
    model = "--model", "support:mlp", "--model-args", '{"features": 3}'
    assert run("fit reference.csv", *model).exit_code == 0
    first, second = (run(f"check window.{kind}", *model) for kind in ("parquet", "csv"))
    assert first.stdout == second.stdout
    assert first.stdout.startswith("No shift detected in 40 examples")


def test_text_with_a_hugging_face_folder():
    support.text_model().save_pretrained("model")
    support.tokenizer().save_pretrained("model")
    Path("news.txt").write_text("\n".join(support.sentences(support.NEWS, 100, 0)))
    chat = [json.dumps({"id": 1, "text": f"<b>{t}"}) for t in support.sentences(support.CHAT, 9, 0)]
    Path("chat.jsonl").write_text("\n".join(chat))
    assert run("fit news.txt --model hf:model").exit_code == 0
    assert run("check chat.jsonl --model hf:model --report r.html").exit_code == 1
    assert "&lt;b&gt;" in Path("r.html").read_text()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check missing.npy --model support:mlp", "does not exist"),
        ("check good.npy --model mlp", "module:attribute"),
        ("check good.npy --model support:mpl", "Unknown name in support"),
        ("check good.npy --model support:cnn", "different network"),
        ("check good.npy --model support:sentences", "TypeError"),
        ("check good.npy --model support:mlp --weights trap.pt", "running code"),
        ("check good.npy --model support:mlp --device tpu", "Unknown device"),
        ("check good.npy --model support:mlp --detector good.npy", "not a Layerwatch file"),
        ("check nan.npy --model support:mlp", "Row 0 holds NaN"),
        ("fit good.npy --model support:mlp --out good.npy", "one of the inputs"),
        ("fit good.npy --model support:mlp --alpha 5", "For 5 percent"),
    ],
)
def test_every_failure_exits_with_2(table_detector, line, message):
    table_detector.save("detector.lw")
    np.save("good.npy", np.zeros((30, 8)))
    np.save("nan.npy", np.full((30, 8), np.nan))
    Path("trap.pt").write_bytes(pickle.dumps(Trap()))
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not Path("sprung").exists()


def test_help_does_not_import_torch():
    program = "import sys, layerwatch.cli; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
