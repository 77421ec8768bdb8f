import json

import pytest
import torch
from support import cnn
from torchvision.transforms.functional import gaussian_blur

from layerwatch import Detector, Result


@pytest.fixture
def images(digits):
    return digits.images[1000:1100] / 255


def test_the_effect_follows_the_shift_and_not_the_window(table_detector):
    def effect(size, move):
        return table_detector.test(torch.randn(size, 8) + move).effect

    faint = table_detector.test(torch.randn(20_000, 8) + 0.12)
    assert faint.shifted
    assert faint.effect < 0.2 < effect(100, 1) < effect(100, 3)
    assert effect(5000, 0) < 0.05
    assert effect(200, 1) == pytest.approx(effect(5000, 1), rel=0.15)


def test_the_shifted_examples_lead_the_suspects(image_detector, images):
    images[[3, 50, 77]] = gaussian_blur(images[[3, 50, 77]], 5, 1.2)
    assert set(image_detector.test(images).suspects[:4]) > {3, 50, 77}


def test_the_resembling_corruption_is_named_only_where_there_is_one(image_detector, images, digits):
    noisy = (images + 0.1 * torch.randn_like(images)).clamp(0, 1)
    assert image_detector.test(noisy).resembles == "noise"
    assert image_detector.test(gaussian_blur(images, 5, 1.0)).resembles == "blur"
    later = digits[1000:]
    unbalanced = image_detector.test(later.images[later.labels < 5][:500] / 255)
    assert unbalanced.shifted
    assert unbalanced.resembles is None


def test_layers_show_where_the_shift_is_felt():
    class Branches(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)

        def forward(self, x):
            return self.left(x[:, :4]) + self.right(x[:, 4:])

    window = torch.randn(100, 8) + (torch.arange(8) >= 4)
    layers = Detector(Branches()).fit(torch.randn(500, 8)).test(window).layers
    assert layers["right"] > 10
    assert layers["left"] < 3


def test_text_json_and_page_agree_and_markup_stays_text(image_detector, images, tmp_path):
    names = [f"<script>{row}</script>.png" for row in range(100)]
    result = image_detector.test(1 - images).named(names)
    result.to_json(tmp_path / "result.json")
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (stored["shifted"], stored["p_value"]) == (True, result.p_value)
    assert stored["suspects"][0]["name"] == names[result.scores.argmax()]
    assert str(result).startswith("Shift detected in 100 examples")
    for page in result.to_html(), result._repr_html_():
        assert page.count("data:image/png") == 12 + len(result.ordinary)
        assert "<script>" not in page
        assert "&lt;script&gt;" in page


def test_a_result_and_an_alarm_are_read_back_whole(digits, images, tmp_path):
    model = cnn().eval()
    detector = Detector(model).fit(
        digits.images[:300] / 255, model(digits.images[:300] / 255).argmax(1)
    )
    with detector.watch() as monitor:
        model(1 - images)
    for written in (detector.test(1 - images), monitor.alarm):
        written.save(tmp_path / "result.lw")
        read = Result.load(tmp_path / "result.lw")
        assert (type(read), read.to_dict()) == (type(written), written.to_dict())
        assert (read.to_html(), repr(read)) == (written.to_html(), repr(written))
    assert read.to_dict()["at"] == monitor.alarm.at
