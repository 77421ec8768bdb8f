"""Mistakes that would otherwise pass for a shift."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import cnn, mlp
from torch import nn

from layerwatch import Detector, InputError


@pytest.mark.parametrize("rows", [torch.arange(300).repeat(4), torch.arange(1200) ** 2 % 397 % 300])
def test_copies_in_the_reference_raise_no_false_alarms(rows):
    alarms = []
    for _ in range(4):  # One so small a reference may be unlucky.
        reference = torch.randn(300, 8)[rows]
        detector = Detector(mlp()).fit(reference)
        alarms += [detector.test(torch.randn(20, 8)).shifted for _ in range(20)]
    assert np.mean(alarms) < 0.13
    assert detector.test(torch.randn(20, 8) + 2).shifted
    once, window = Detector(mlp()).fit(iter(reference.split(100))), torch.randn(20, 8)
    assert once.test(window).p_value == detector.test(window).p_value


def test_discrete_rows_may_repeat_by_nature():
    def draw(count):
        return (torch.rand(count, 8) < 0.25).float()

    detector = Detector(mlp()).fit(iter(draw(1500).split(100)))
    assert np.mean([detector.test(draw(30)).shifted for _ in range(60)]) < 0.15


def test_pixels_in_another_range_are_named(image_detector, digits):
    images = digits.images[1000:1020]
    assert "from 0 to 255, and the reference's from 0 to 1" in repr(
        image_detector.test(1.0 * images)
    )
    assert "from -1 to" in image_detector.test(images / 127.5 - 1).cautions[0]
    assert "(1, 14, 14)" in image_detector.test(images[..., ::2, ::2] / 255).cautions[0]
    assert not image_detector.test(1 - images / 255).cautions


def test_one_image_and_another_layout(image_detector, digits):
    assert image_detector.test(digits.images[1000] / 255).size == 1
    with pytest.raises(InputError, match=r"shape \(28, 28, 1\).*\(1, 28, 28\)"):
        image_detector.test(digits.images[:5].permute(0, 2, 3, 1) / 255)


def test_data_frames_as_people_have_them():
    frame = pd.DataFrame(torch.randn(300, 7).numpy(), columns=list("abcdefg"))
    frame["flag"] = torch.randn(300).numpy() > 0
    detector, window = Detector(mlp()).fit(frame[:250]), frame[250:].copy()
    expected = detector.test(window.to_numpy(float)).p_value
    assert detector.test(window.convert_dtypes()).p_value == expected
    window.iloc[4, 2] = np.nan
    for message, wrong in {
        "Row 4 holds NaN": window.convert_dtypes(),
        "column 'b' holds": frame.assign(b="text"),
        "the reference's order": frame[frame.columns[::-1]],
    }.items():
        with pytest.raises(InputError, match=message):
            detector.test(wrong)


def test_a_constant_reference_tells_its_value_from_any_other():
    detector = Detector(mlp()).fit(torch.ones(100, 8))
    assert [detector.test(torch.full((5, 8), value)).shifted for value in (1.0, 1.1)] == [
        False,
        True,
    ]


def test_a_reference_of_one_class_works(digits):
    sevens, ones = (digits.images[digits.labels == label] / 255 for label in (7, 1))
    detector = Detector(cnn()).fit(sevens[:400], labels=[7] * 400)
    assert not detector.test(sevens[400:430]).shifted
    assert detector.test(ones[:30]).shifted


def test_a_reference_that_was_trained_on_is_named():
    model = nn.Sequential(nn.Linear(30, 128), nn.ReLU(), nn.Linear(128, 4))
    rows, labels = torch.randn(600, 30), torch.randint(4, (600,))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(150):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(rows), labels).backward()
        optimizer.step()
    result = Detector(model).fit(rows).test(torch.randn(400, 30))
    assert "trained on the reference" in result.to_html()
    assert not Detector(model).fit(torch.randn(600, 30)).test(torch.randn(400, 30) + 1).cautions
