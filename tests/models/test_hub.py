"""Real pretrained models, by the names that users give."""

import numpy as np
import pytest
import soundfile
import torch
from click.testing import CliRunner
from PIL import Image
from project_support import ROOT, examples
from support import CHAT, NEWS, sentences

from layerwatch import Detector
from layerwatch.cli import main
from layerwatch.files.images import unit_images
from layerwatch.models.loading import load_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["timm:resnet18.a1_in1k", "hf:facebook/dinov2-small"])
def test_images(name, digits):
    loaded = load_model(name)
    assert (loaded.preparation.size, loaded.preparation.channels) == (224, 3)
    small = type(loaded.preparation)(size=56, channels=3)
    images = loaded.preparation.normalize(unit_images(digits.images[:140].numpy(), small))
    detector = Detector(loaded.model).fit(images[:100])
    assert detector.test(images[100:120]).p_value > 0.002
    assert detector.test(images[120:].mT).shifted


@pytest.mark.parametrize(
    "name",
    ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2", "google-t5/t5-small"],
)
def test_text(name, tmp_path):
    loaded = load_model(f"hf:{name}")
    detector = Detector(loaded.model, tokenizer=loaded.tokenizer).fit(sentences(NEWS, 60, 0))
    assert detector.test(sentences(NEWS, 10, 1)).p_value > 0.002
    window = ["", "привет " * 700, *sentences(CHAT, 10, 2)]
    result = detector.test(window)
    assert result.shifted
    detector.save(tmp_path / "text.lw")
    again = Detector.load(tmp_path / "text.lw", load_model(f"hf:{name}").model).test(window)
    assert again.to_dict() == result.to_dict()


def test_speech():
    model = load_model("hf:facebook/wav2vec2-base-960h").model
    detector = Detector(model).fit({"input_values": torch.randn(40, 2000)})
    assert detector.test({"input_values": torch.randn(10, 2400).cumsum(1) / 30}).shifted


@pytest.fixture
def media(tmp_path, digits):
    """Folders of photos in several shapes and of tones, each beside a faint version."""
    draws = np.random.default_rng(0)
    for name, level, count in ("", 1, 40), ("new_", 0.1, 8):
        for kind in "photos", "sounds":
            (tmp_path / f"{name}{kind}").mkdir()
        for at in range(count):
            image = Image.fromarray((level * digits.images[at, 0]).byte().numpy()).convert("RGB")
            image.resize((96 + at % 3 * 24, 96)).save(tmp_path / f"{name}photos/{at}.png")
            tone = np.sin(np.arange(4000) * draws.uniform(0.2, 0.6)) * draws.uniform(0.3, 0.6)
            if at < 24:
                soundfile.write(tmp_path / f"{name}sounds/{at}.wav", level**2 * tone, 8000)
    return {path.name: path for path in tmp_path.iterdir()}


def test_the_recipes_of_the_manual(media, capsys):
    given = media | {"texts": sentences(NEWS, 60, 0), "new_texts": sentences(CHAT, 12, 0)}
    given["one_clip"] = np.zeros(8000, np.float32)
    for code in examples(ROOT / "docs/models.md", "python"):
        exec(code, given)
        assert "Shift detected" in capsys.readouterr().out, code
        assert (given["monitor"].examples, given["monitor"].last_fault) == (4, None), code
    detector, images = given["detector"], [*map(Image.open, sorted(media["photos"].iterdir()))][:12]
    images = [image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for image in images]
    alone, padded = (
        detector.test(
            dict(given["processor"](images[at : at + size], return_tensors="pt"))
            for at in range(0, 12, size)
        )
        for size in (1, 4)
    )
    np.testing.assert_allclose(padded.scores, alone.scores, atol=0.1)


def test_the_command_on_sound(media, tmp_path):
    options = ["--model", "hf:facebook/wav2vec2-base-960h"]
    path = str(tmp_path / "sound.lw")
    assert (
        CliRunner().invoke(main, ["fit", str(media["sounds"]), "-o", path, *options]).exit_code == 0
    )
    checked = CliRunner().invoke(main, ["check", str(media["new_sounds"]), "-d", path, *options])
    assert checked.exit_code == 1
    assert "loudness" in checked.stdout
