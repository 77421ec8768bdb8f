"""Real pretrained models, by the names that users give."""

import pytest
import torch
from support import CHAT, NEWS, sentences

from layerwatch import Detector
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
