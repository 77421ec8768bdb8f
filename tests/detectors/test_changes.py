"""A result says what changed in the data's own terms."""

import json
import re
from datetime import date

import numpy as np
import pytest
import soundfile
import torch
from click.testing import CliRunner
from PIL import Image
from project_support import pictures_shown
from support import CHAT, NEWS, cnn, frames, listener, mlp, sentences, text_model, tokenizer
from torch.nn import functional

from layerwatch import Detector
from layerwatch.cli import main
from layerwatch.storage.archive import load_archive


def named(result):
    return {one.name: one for one in result.clear_changes if one.subject != "answers"}


def test_images_are_darker_or_blurred(image_detector, digits):
    images = digits.images[700:800] / 255
    dark = named(image_detector.test(images / 2))
    assert dark.keys() == {"brightness", "contrast"}
    middle = images.mean((1, 2, 3)).quantile(0.5, interpolation="higher") / 2
    assert dark["brightness"].summary.endswith(f"{middle:.1%}")
    assert "sharpness" in named(image_detector.test(functional.avg_pool2d(images, 3, 1, 1)))
    assert not image_detector.test(images).clear_changes


def test_a_normalised_image_is_shown_and_measured_as_it_was(digits):
    images = digits.images[:330] / 255
    result = Detector(cnn()).fit(4 * images[:300] - 1).test(4 * images[300:] / 5 - 1)
    original = digits.images[300 + result.suspects[0], 0].numpy()
    np.testing.assert_allclose(result.previews[0][..., 0], original / 5, atol=1)
    assert re.fullmatch(r"median from 1\d\.\d% to 2\.\d%", named(result)["brightness"].summary)


def test_suspects_are_grouped_beside_ordinary_examples(image_detector, digits):
    images = digits.images[700:760] / 255
    images[:4], images[4:8] = 1 - images[:4], images[4:8] + 0.3 * torch.randn_like(images[:4])
    result = image_detector.test(images, ids=[f"scan-{at}" for at in range(60)])
    groups = dict(zip(result.suspect_names, result.suspect_groups, strict=True))
    inverted, noisy = ({groups[f"scan-{at + first}"] for at in range(4)} for first in (0, 4))
    assert len(inverted) == len(noisy) == 1
    assert inverted != noisy
    page = result.to_html()
    assert page.count("<img") == 12 + len(result.ordinary) == 18
    assert date.today().isoformat() in page
    assert "Model: Sequential" in page


def test_only_clear_evidence_is_shown_and_on_a_small_scale(table_detector):
    result = table_detector.test(torch.randn(2000, 8) + torch.eye(8)[3] * 9)
    assert max(result.layers.values()) > 100
    facts = json.loads(result.to_json())
    assert all(2 <= value <= 10 for value in facts["layers"].values())
    assert list(facts["columns"]) == ["column 3"]
    assert any(one.subject == "answers" for one in result.clear_changes)
    assert table_detector.test(torch.randn(200, 8)).to_dict()["layers"] == {}


def test_runs_do_not_make_columns_look_changed():
    detector = Detector(mlp()).fit(frames(6000))
    assert sum(max(detector.test(frames(300)).columns.values()) >= 2 for _ in range(30)) <= 2


def test_words_scripts_and_length(tmp_path):
    model, words = text_model().eval(), tokenizer()
    detector = Detector(model, tokenizer=words).fit([*sentences(NEWS, 300, 0), "a secret"])
    result = detector.test([f"{text} lol" for text in sentences(NEWS[1:], 80, 1)])
    assert (list(result.rising_words), list(result.falling_words)) == (["lol"], ["the"])
    changes = named(detector.test(["привет"] * 2 + [f"да {'нет ' * at}" for at in range(20)]))
    assert "Cyrillic from 0% to 100%" in changes["script"].summary
    assert "length (characters)" in named(detector.test([x * 3 for x in sentences(NEWS, 50, 1)]))
    assert "secret" not in detector.fitted.profile.vocabulary.counts
    with detector.watch() as monitor:
        model(**words(sentences(CHAT, 64, 0), padding=True, return_tensors="pt"))
    assert monitor.alarm.rising_words.keys() & set(CHAT)
    monitor.save(tmp_path / "state.lw")
    assert (load_archive(tmp_path / "state.lw").recent.tensors["(tokens)"] == -1).all()


def test_sound_files_through_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, count, level, rate in ("usual", 60, 0.2, 8000), ("quiet", 20, 0.02, 16000):
        (tmp_path / folder).mkdir()
        for at in range(count):
            tone = np.sin(np.arange(rate // 10) * (300 + 7 * at % 200) * 2 * np.pi / rate)
            soundfile.write(f"{folder}/{at}.wav", level * (1 + at % 7 / 7) * tone, rate)
    assert CliRunner().invoke(main, "fit usual --model support:listener").exit_code == 0
    checked = CliRunner().invoke(main, "check quiet --model support:listener --report a.html")
    assert re.search(r"loudness \(dB\): .*-3\d", checked.stdout)
    assert "duration" not in checked.stdout
    assert (tmp_path / "a.html").read_text().count("<img") == 18
    result = Detector(listener()).fit(tmp_path / "usual").test(tmp_path / "usual/1.wav")
    assert result.size == 1


def test_the_size_of_image_files(tmp_path):
    def pictures(side, count):
        paths = [tmp_path / f"{side}-{at}.png" for at in range(count)]
        for path in paths:
            Image.fromarray(torch.randint(256, (side, side, 3)).byte().numpy()).save(path)
        return paths

    def scaled(image):
        return torch.tensor(np.array(image.resize((16, 16)))).permute(2, 0, 1) / 255

    result = Detector(cnn(3), processor=scaled).fit(pictures(64, 80)).test(pictures(20, 20))
    assert named(result)["width (pixels)"].summary.startswith("20 from 0% to 100%")
    assert result.suspect_names[0].endswith(f"20-{result.suspects[0]}.png")


@pytest.mark.slow
def test_the_pages_show_in_a_browser(image_detector, table_detector, digits, tmp_path):
    image_detector.test(1 - digits.images[700:760] / 255).to_html(tmp_path / "images.html")
    table_detector.test(torch.randn(99, 8) + 1).to_html(tmp_path / "table.html")
    assert pictures_shown(tmp_path / "images.html", tmp_path) == 18
    assert pictures_shown(tmp_path / "table.html", tmp_path) == 0
